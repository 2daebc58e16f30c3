#include <cmath>

#include "lineage/content_search.h"
#include "lineage/recorded_runs.h"
#include "lineage/run_search.h"
#include "lineage/runs_csv.h"
#include "lineage/trace.h"
#include "os/fs/files.h"
#include "support/catch.h"

namespace mlbuild::test {
namespace {

std::string traced_ids(Lineage& lineage, const std::string& start, Direction direction) {
  Strings ids;
  for (const TracedRun& traced : trace(lineage, {lineage.run_with_id(start).value()}, direction)) {
    ids.push_back(traced.run.record.result.run);
  }
  return join(ids, " ");
}

std::string described(const std::vector<Sighting>& sightings) {
  Strings texts;
  for (const Sighting& sighting : sightings) {
    texts.push_back(std::to_string(sighting.run) + ":" + sighting.name + ":" + sighting.inner);
  }
  return join(texts, " ");
}

/// Run 1 made a folder, which run 2 read.
struct FolderLineage : TemporaryLineage {
  FolderLineage() {
    const Tree tree{{"latest", {Content::Kind::Link}, "parts"},
                    {"model.json", file_content("{}"), {}},
                    {"parts", {Content::Kind::Folder}, {}},
                    {"parts/run.sh", {Content::Kind::Executable, Digest::of("run"), 3}, {}},
                    {"parts/weights", file_content("many weights"), {}}};
    RunDetails train = made_run("train", "//:train");
    train.record.result.outputs.insert(train.record.result.outputs.begin(),
                                       {"model", "model", content_of(tree)});
    train.trees = {{content_of(tree).digest, std::make_shared<Tree>(tree)}};
    RunDetails test = made_run("test", "//:test");
    add_input(test, train);
    record_build(path, {train, test});
    folder.write("copy/renamed/model.json", "{}");
    folder.write("copy/renamed/parts/run.sh", "run");
    folder.write("copy/renamed/parts/weights", "many weights");
    make_link("parts", folder.path("copy/renamed/latest"));
  }

  std::string makers(const std::string& name) const {
    Lineage lineage = open();
    return described(find_makers(lineage, read_sample(folder.path(name))));
  }
};

/// Runs 1 to 5, of two builds.
struct TrainingLineage : TemporaryLineage {
  TrainingLineage() {
    const auto training = [](const std::string& label, const std::string& lr, const std::string& net,
                             double score) {
      RunDetails run = made_run(random_name(), label);
      add_param(run, "lr", lr);
      add_param(run, "net", net);
      run.record.result.metrics = {{"accuracy", score}};
      return run;
    };
    RunDetails failed = made_run("failed", "//models2:train");
    failed.record.status = RunStatus::Failed;
    failed.record.started_ms = 1000;
    failed.record.result.seconds = 9;
    record_build(path, {training("//models:train", "0.1", "\"mlp\"", 0.8), failed});
    record_build(path,
                 {training("//models:train[lr=1]", "1", "\"64\"", std::nan("")),
                  training("//models:train_big", "0.01", "[1, 2]", 0.9),
                  training("//models/old:train", "\"auto\"", "true", 0.7)},
                 "it's");
  }

  std::string found(const RunSearch& search) const {
    Lineage lineage = open();
    std::string numbers;
    for (const RunNumber number : search_runs(lineage, search)) {
      numbers += std::to_string(number);
    }
    return numbers;
  }

  std::string matching(const std::string& pattern) const {
    return found({.patterns = {*parse_pattern(pattern, "")}});
  }

  std::string where(const std::string& condition) const {
    Lineage lineage = open();
    try {
      return found({.conditions = {parse_run_condition(lineage, condition)}});
    } catch (const Error& error) {
      return error.what() + ("; " + error.hint());
    }
  }
};

}  // namespace

TEST_CASE("a ladder of diamonds is traced with each run once, in both directions") {
  const TemporaryLineage db;
  std::vector<RunDetails> runs{made_run("a0", "//:a0"), made_run("b0", "//:b0")};
  for (size_t level = 1; level < 50; ++level) {
    for (const std::string side : {"a", "b"}) {
      RunDetails run = made_run(side + std::to_string(level), "//:" + side + std::to_string(level));
      add_input(run, runs[2 * level - 2]);
      add_input(run, runs[2 * level - 1]);
      runs.push_back(run);
    }
  }
  record_build(db.path, runs);
  Lineage lineage = db.open();
  CHECK(trace(lineage, {100}, Direction::Upstream).size() == 99);
  CHECK(trace(lineage, {1}, Direction::Downstream).size() == 99);
  CHECK(traced_ids(lineage, "a2", Direction::Upstream) == "a2 a1 a0 b0 b1");
}

TEST_CASE("a long chain is traced to its end") {
  const TemporaryLineage db;
  std::vector<RunDetails> runs{made_run("first", "//:first")};
  while (runs.size() < 20'000) {
    RunDetails run = made_run("link" + std::to_string(runs.size()), "//:link");
    add_input(run, runs.back());
    runs.push_back(std::move(run));
  }
  record_build(db.path, runs);
  Lineage lineage = db.open();
  const std::vector<TracedRun> chain = trace(lineage, {20'000}, Direction::Upstream);
  CHECK(chain.back().run.record.label == "//:first");
  CHECK(chain.back().depth == 19'999);
}

TEST_CASE("a run that made the same content stands in for an unknown producer") {
  const TemporaryLineage db;
  const RunDetails data = made_run("data", "//:data");
  RunDetails twin = made_run("twin", "//:twin");
  twin.record.result.outputs = data.record.result.outputs;
  RunDetails train = made_run("train", "//:train");
  add_input(train, data);
  train.record.inputs[0].producer = "unknown";
  add_input(train, made_run("never recorded", "//:gone"));
  record_build(db.path, {twin, data, train});
  Lineage lineage = db.open();
  CHECK(trace_run(lineage, 3).producers == RunNumbers{2, 0});
  CHECK(traced_ids(lineage, "data", Direction::Downstream) == "data train");
}

TEST_CASE("downstream follows equal bytes from the same target, and checkpoints, but not a coincidence") {
  const TemporaryLineage db;
  const RunDetails first = made_run("first", "//:data");
  RunDetails second = made_run("second", "//:data");
  RunDetails other = made_run("other", "//:other");
  second.record.result.outputs = other.record.result.outputs = first.record.result.outputs;
  RunDetails train = made_run("train", "//:train");
  add_input(train, first);
  RunDetails longer = made_run("longer", "//:train");
  longer.record.continues = {"train"};
  record_build(db.path, {first, train, second, other, longer});
  Lineage lineage = db.open();
  CHECK(traced_ids(lineage, "second", Direction::Downstream) == "second train longer");
  CHECK(traced_ids(lineage, "other", Direction::Downstream) == "other");
  CHECK(traced_ids(lineage, "longer", Direction::Upstream) == "longer train first");
}

TEST_CASE("a file is found by content, as an output or inside one") {
  const FolderLineage db;
  db.folder.write("whole.bin", "test");
  db.folder.write("stranger.bin", "no run made this");
  CHECK(db.makers("whole.bin") == "2:out:");
  CHECK(db.makers("copy/renamed/parts/weights") == "1:model:parts/weights");
  CHECK(db.makers("stranger.bin").empty());
  Lineage lineage = db.open();
  const Sample inner = read_sample(db.folder.path("copy/renamed/model.json"));
  CHECK(described(find_readers(lineage, inner)) == "2:from_train:model.json");
}

TEST_CASE("a copied folder is found though it lost its modes, but not once a file differs") {
  const FolderLineage db;
  CHECK(db.makers("copy/renamed") == "1:model:");
  CHECK(db.makers("copy/renamed/parts") == "1:model:parts");
  db.folder.write("copy/out.txt", "train");
  CHECK(db.makers("copy") == "1:out: 1:model:");
  db.folder.write("copy/out.txt", "test");
  CHECK(db.makers("copy").empty());
  db.folder.write("copy/renamed/model.json", "[]");
  CHECK(db.makers("copy/renamed").empty());
}

TEST_CASE("of the runs that made the same bytes, the one behind present outputs comes first") {
  const TemporaryLineage db;
  const RunDetails placed = made_run("same", "//:a");
  RunDetails later = made_run("later", "//:a");
  later.record.result.outputs = placed.record.result.outputs;
  record_build(db.path, {placed, later});
  Recorder recorder(db.path, {});
  recorder.outputs_placed("//:a", "same");
  recorder.finish({.status = RunStatus::Done});
  Lineage lineage = db.open();
  CHECK(described(find_makers(lineage, read_sample(db.folder.write("file", "same")))) == "1:out: 2:out:");
}

TEST_CASE("runs are filtered by pattern, status, experiment, build and age") {
  const TrainingLineage db;
  CHECK(db.matching("//...") == "54321");
  CHECK(db.matching("//models/...") == "5431");
  CHECK(db.matching("//models:all") == "431");
  CHECK(db.matching("//models:train") == "31");
  CHECK(db.found({.statuses = {RunStatus::Failed, RunStatus::Lost}}) == "2");
  CHECK(db.found({.experiments = {"it's"}}) == "543");
  CHECK(db.found({.build = 1}) == "21");
  CHECK(db.found({.since_ms = 2000, .limit = 9}) == "5431");
}

TEST_CASE("conditions compare metrics and params of every type") {
  const TrainingLineage db;
  CHECK(db.where("accuracy >= 0.8") == "41");
  CHECK(db.where("metrics.accuracy<0.8") == "5");
  CHECK(db.where("lr>.05") == "31");
  CHECK(db.where("params.lr==1e-1") == "1");
  CHECK(db.where("lr!=0.1") == "543");
  CHECK(db.where("net=mlp") == "1");
  CHECK(db.where("net=64") == "3");
  CHECK(db.where("net=[1,2]") == "4");
  CHECK(db.where("net=true") == "5");
  CHECK(db.where("seconds>2") == "2");
  CHECK(db.where("net=' OR 1=1 --").empty());
  CHECK_MENTIONS(db.where("acuracy>1"), "did you mean \"accuracy\"?");
  CHECK_MENTIONS(db.where("accuracy>high"), "needs a number");
  CHECK_MENTIONS(db.where("accuracy"), "is not a condition");
}

TEST_CASE("sorting by a metric puts NaN last and leaves out runs without it") {
  const TrainingLineage db;
  const RunKey accuracy{RunKey::Kind::Metric, "accuracy"};
  CHECK(db.found({.order = accuracy}) == "4153");
  CHECK(db.found({.order = accuracy, .ascending = true}) == "5143");
  CHECK(db.found({.order = {RunKey::Kind::Seconds}, .limit = 1}) == "2");
}

TEST_CASE("a limited search finds matches wherever they are in the order") {
  const TemporaryLineage db;
  std::vector<RunDetails> runs;
  for (int number = 1; number <= 3000; ++number) {
    RunDetails& run = runs.emplace_back(made_run(random_name(), "//:train"));
    add_param(run, "seed", std::to_string(number));
    run.record.result.metrics = {{"score", static_cast<double>(number)}};
  }
  record_build(db.path, runs);
  Lineage lineage = db.open();
  const auto best = [&](const std::string& condition) {
    const RunKey score{RunKey::Kind::Metric, "score"};
    return search_runs(lineage,
                       {.conditions = {parse_run_condition(lineage, condition)}, .order = score, .limit = 2});
  };
  CHECK(best("seed<2990") == RunNumbers{2989, 2988});
  CHECK(best("seed<=1001") == RunNumbers{1001, 1000});
  CHECK(best("seed<5") == RunNumbers{4, 3});
}

TEST_CASE("CSV keeps the user's text as text") {
  StoredRun run{.number = 7, .experiment = "=cmd()", .record = made_run("id", "//:a[x=1,y=2]").record};
  run.params = {{"note", quote("say \"hi\"\n\tbye")}, {"shift", "-1.5"}};
  StoredRun other{.number = 8, .record = made_run("id2", "//:b").record};
  other.record.result.metrics = {{"loss", 0.1}};
  const std::string csv = runs_csv({run, other});
  CHECK_MENTIONS(csv, "git_state,params.note,params.shift,metrics.loss\r\n");
  CHECK_MENTIONS(csv, "7,id,\"//:a[x=1,y=2]\",done,,'=cmd(),");
  CHECK_MENTIONS(csv, ",\"say \"\"hi\"\"\n\tbye\",-1.5,\r\n");
  CHECK_MENTIONS(csv, ",,,0.1\r\n");
}

}  // namespace mlbuild::test
