#include "report/page.h"

#include <cmath>

#include "lineage/recorded_runs.h"
#include "lineage/run_search.h"
#include "os/machine.h"
#include "support/catch.h"
#include "support/process.h"

namespace mlbuild::test {
namespace {

constexpr std::string_view kMarkup = "</script><img src=x onerror=alert(1)><!-- & /*SCRIPT*/";
constexpr std::string_view kEvaluation =
    R"({"classes": [{"name": "cat"}, {"name": "<b>dog"}], "confusion_matrix": [[9, 1], [3, 7]]})";

/// What the test's scripts use to look at the page and work it.
constexpr std::string_view kDriver = R"js(
  const all = selector => [...document.querySelectorAll(selector)];
  const texts = selector => all(selector).map(node => node.textContent).join(" ");
  const column = number => texts(`#runs td:nth-child(${number})`);
  const click = (selector, text = "") => all(selector).find(node => node.textContent.startsWith(text))
    .dispatchEvent(new MouseEvent("click", {bubbles: true}));
  const enter = (selector, value) => {
    const field = document.querySelector(selector);
    field.value = value;
    field.dispatchEvent(new Event("input"));
    field.dispatchEvent(new Event("change"));
  };
  const said = [];
  const say = (name, value) => said.push(`${name}: ${value};`);
)js";

std::string page_of(const TemporaryLineage& db, const RunSearch& search = {}) {
  Lineage lineage = db.open();
  return report_page(lineage, {std::string(kMarkup), search_runs(lineage, search)}, [](const Digest& digest) {
    return digest == Digest::of(kEvaluation) ? std::optional(std::string(kEvaluation)) : std::nullopt;
  });
}

/// Opens the page in Chromium, runs `script` in it, and returns what that said.
std::string drive(const std::string& page, const std::string& script, bool dark = false) {
  std::optional<std::string> browser;
  for (const char* name : {"chromium", "chromium-browser", "google-chrome"}) {
    browser = browser ? browser : find_program(name);
  }
  if (!browser) {
    SKIP("Chromium is not installed");
  }
  const TemporaryFolder folder;
  const std::string file =
      folder.write("page.html", page + "<script>" + std::string(kDriver) + "try {" + script +
                                    "} catch (error) { say('error', error.stack); }"
                                    "document.documentElement.replaceChildren(said.join(' '));</script>");
  const Strings words{*browser,
                      "--headless",
                      "--no-sandbox",
                      "--disable-gpu",
                      "--disable-background-networking",
                      "--disable-component-update",
                      "--host-resolver-rules=MAP * ~NOTFOUND",
                      "--user-data-dir=" + folder.path("profile"),
                      std::string("--blink-settings=preferredColorScheme=") + (dark ? "0" : "1"),
                      "--dump-dom",
                      "file://" + file};
  const Variables variables{{"HOME", folder.path()}, {"PATH", "/usr/bin:/bin"}};
  return Process(words, {folder.path(), variables}).wait().out;
}

RunDetails trial(int number, const RunDetails& data, double accuracy) {
  RunDetails run =
      made_run("trial" + std::to_string(number), "//:sweep[trial=" + std::to_string(number) + "]");
  add_input(run, data);
  add_param(run, "width", std::to_string(number * 16));
  run.record.result.metrics = {{"accuracy", accuracy}};
  run.record.facts = {{"cpus", "2"}};
  for (int step = 1; step <= 10; ++step) {
    run.history.push_back({"accuracy", accuracy * step / 10, step});
  }
  return run;
}

/// Run 1 is data, 2 to 4 are trials on it, 5 tests the second trial, and 6 failed.
void record_project(const TemporaryLineage& db) {
  const RunDetails data = made_run("data", "//:data");
  const RunDetails best = trial(2, data, 0.9);
  RunDetails test = made_run("test", "//:test");
  add_input(test, best);
  const Tree tree{{"report.json", file_content(kEvaluation), {}}};
  test.record.result.outputs = {{"report", "report", content_of(tree)}};
  test.record.result.metrics = {{"accuracy", 0.8}};
  test.trees = {{content_of(tree).digest, std::make_shared<Tree>(tree)}};
  RunDetails failed = made_run("failed", "//:broken");
  failed.record.status = RunStatus::Failed;
  failed.record.error = kMarkup;
  add_param(failed, "__proto__", quote(kMarkup));
  record_build(db.path, {data, trial(1, data, 0.5), best, trial(3, data, std::nan("")), test, failed});
}

}  // namespace

TEST_CASE("the page holds the user's text only as data, and may load nothing") {
  const TemporaryLineage db;
  record_project(db);
  const std::string page = page_of(db);
  CHECK(occurrences(page, "</script>") == 2);
  CHECK_OMITS(page, "<img");
  CHECK_MENTIONS(page, "default-src 'none'");
}

TEST_CASE("in a browser, the page draws every part and answers clicks") {
  const TemporaryLineage db;
  record_project(db);
  const std::string said = drive(page_of(db), R"js(
    say("graph", texts(".node.done .name") + " / " + texts(".node.failed .name") + " / " + all(".edge").length);
    say("matrix", texts(".matrix tbody tr > *"));
    say("lineage", texts("#lineage summary b"));
    say("trials", texts("#trials td:first-child") + " / " + all("#trials circle").length);
    say("cost", texts("#cost tbody tr:first-child td"));
    say("curves", all(".curve").length);
    click("#runs input[type=checkbox]");
    say("fewer curves", all(".curve").length);
    click("#runs th button", "accuracy");
    say("descending", column(2));
    click("#runs th button", "accuracy");
    say("ascending", column(2));
    enter("#runs input[type=search]", "width=32");
    say("searched", column(2));
    enter("#runs input[type=search]", "");
    enter("#runs select[aria-label=status]", "failed");
    say("filtered", column(2));
    click("#runs tbody tr");
    say("markup", texts("#lineage dd:first-of-type") === texts("h1") && texts("h1").includes("<img"));
    say("param", texts("#lineage .chip").startsWith("__proto__ <"));
    say("images", all("img").length);
  )js");
  CHECK_OMITS(said, "error");
  CHECK_MENTIONS(said, "graph: //:test //:sweep //:data / //:broken / 2;");
  CHECK_MENTIONS(said, "matrix: cat 9 1 90.0% &lt;b&gt;dog 3 7 70.0%;");
  CHECK_MENTIONS(said, "lineage: //:test //:sweep[trial=2] //:data;");
  CHECK_MENTIONS(said, "trials: trial=2 trial=1 trial=3 / 2;");
  CHECK_MENTIONS(said, "cost: //:sweep 3 9.0s 4.5s ;");
  CHECK_MENTIONS(said, "curves: 3; fewer curves: 2;");
  CHECK_MENTIONS(said, "descending: 3 5 2 6 4 1; ascending: 2 5 3 6 4 1;");
  CHECK_MENTIONS(said, "searched: 3; filtered: 6;");
  CHECK_MENTIONS(said, "markup: true; param: true; images: 0;");
}

TEST_CASE("the page is light or dark as the reader's system is") {
  const TemporaryLineage db;
  record_project(db);
  const std::string script = R"js(
    const style = getComputedStyle(document.body);
    const shade = colour => colour.match(/\d+/g).every(part => part > 127) ? "light" : "dark";
    say("shades", `${shade(style.color)} on ${shade(style.backgroundColor)}`);
  )js";
  CHECK_MENTIONS(drive(page_of(db), script), "shades: dark on light;");
  CHECK_MENTIONS(drive(page_of(db), script, true), "shades: light on dark;");
}

TEST_CASE("charts name the params that tell their runs apart") {
  const TemporaryLineage db;
  std::vector<RunDetails> runs{made_run("data", "//:data")};
  for (int number = 1; number <= 4; ++number) {
    RunDetails run = trial(number, runs[0], 0.5);
    add_param(run, "batch", number == 1 ? "8" : "64");
    add_param(run, "depth", number == 4 ? "9" : "2");
    if (number == 4) {
      run.record.label = "//:alone";
    }
    runs.push_back(run);
  }
  record_build(db.path, runs);
  const std::string said =
      drive(page_of(db), "say('legend', texts('.legend .faint')); say('chart', texts('#trials h3'));");
  CHECK_MENTIONS(said, "batch 64, depth 9, width 64");
  CHECK_MENTIONS(said, "chart: accuracy by width;");
}

TEST_CASE("a page of some runs still has their whole lineage") {
  const TemporaryLineage db;
  record_project(db);
  const std::string said = drive(page_of(db, {.patterns = {*parse_pattern("//:test", "")}}),
                                 "say('runs', column(2)); say('lineage', texts('#lineage summary b'));");
  CHECK_MENTIONS(said, "runs: 5; lineage: //:test //:sweep[trial=2] //:data;");
}

TEST_CASE("with 5,000 runs the page draws only the rows in view") {
  const TemporaryLineage db;
  std::vector<RunDetails> runs{made_run("data", "//:data")};
  for (int number = 2; number <= 5000; ++number) {
    runs.push_back(trial(number, runs[0], number == 777 ? 0.99 : 0.5));
  }
  record_build(db.path, runs);
  const std::string said = drive(page_of(db), R"js(
    click("#runs th button", "accuracy");
    say("best", texts("#runs tbody tr:first-child td:nth-child(2)"));
    click("#runs button", "Next");
    say("rows", all("#runs tbody tr").length + " " + texts(".pager span").replace("–", "-"));
  )js");
  CHECK_MENTIONS(said, "best: 777; rows: 12 13-24 of 5,000 runs;");
}

}  // namespace mlbuild::test
