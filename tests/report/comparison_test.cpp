#include "report/comparison.h"

#include "lineage/recorded_runs.h"
#include "report/text_diff.h"
#include "support/catch.h"

namespace mlbuild::test {
namespace {

BlobReader reader_of(const Strings& kept) {
  return [kept](const Digest& digest) -> std::optional<std::string> {
    for (const std::string& text : kept) {
      if (Digest::of(text) == digest) {
        return text;
      }
    }
    return std::nullopt;
  };
}

void add_source(RunDetails& run, const std::string& name, const Content& content) {
  Manifest manifest(run.record.manifest);
  manifest.add("source", name, content);
  run.record.manifest = manifest.text();
}

std::string names_of(const Comparison& comparison) {
  Strings names;
  for (const Difference& difference : comparison.differences) {
    names.push_back(difference.kind + " " + difference.name);
  }
  return join(names, ", ");
}

RunDetails training(const std::string& id, const std::string& code, const std::string& lr, double accuracy) {
  RunDetails run = made_run(id, "//:train");
  add_source(run, "train.py", file_content(code));
  add_param(run, "epochs", "5");
  add_param(run, "lr", lr);
  run.record.result.metrics = {{"accuracy", accuracy}};
  run.record.result.host_inputs = Digest::of(id);
  run.host_inputs = std::make_shared<ObservedInputs>(
      ObservedInputs{{ObservedInput::Kind::File, "/lib/numpy.so", "", Digest::of(id)}});
  return run;
}

}  // namespace

TEST_CASE("a diff is unified, and absent for binary text") {
  CHECK(text_diff("a\nb\n", "a\nc\n") == "@@ -1,2 +1,2 @@\n a\n-b\n+c\n");
  CHECK(text_diff("", "a") == "@@ -0,0 +1 @@\n+a\n\\ No newline at end of file\n");
  CHECK(text_diff("a\n", "a\n").empty());
  CHECK(text_diff("a\n", std::string("\0\0b", 3)).empty());
}

TEST_CASE("a comparison names what differs and no more, then goes on to the runs behind differing inputs") {
  const TemporaryLineage db;
  const RunDetails data = made_run("data", "//:data");
  std::vector<RunDetails> runs{data, training("old", "x = 1\n", "0.1", 0.5),
                               training("new", "x = 2\n", "0.2", 0.75)};
  add_param(runs[2], "seed", "7");
  for (const size_t index : {1, 2}) {
    add_input(runs[index], data);
    RunDetails test = made_run("test" + std::to_string(index), "//:test");
    add_input(test, runs[index]);
    test.record.inputs[0].name = "model";
    runs.push_back(test);
  }
  record_build(db.path, runs);
  Lineage lineage = db.open();
  const std::vector<Comparison> comparisons = compare_runs(lineage, 4, 5, reader_of({"x = 1\n", "x = 2\n"}));
  REQUIRE(comparisons.size() == 2);
  REQUIRE(names_of(comparisons[1]) ==
          "source train.py, param lr, param seed, host file /lib/numpy.so, made out, metric accuracy");
  const std::vector<Difference>& differences = comparisons[1].differences;
  CHECK(differences[0].diff == "@@ -1 +1 @@\n-x = 1\n+x = 2\n");
  CHECK_FALSE(differences[2].before);
  CHECK(*differences[5].after == "0.75");

  CHECK(compare_runs(lineage, 2, 3, reader_of({"x = 1\n"}))[0].differences[0].diff.empty());
  CHECK(compare_runs(lineage, 4, 4, reader_of({}))[0].differences.empty());
}

TEST_CASE("a comparison looks inside a folder of sources") {
  const TemporaryLineage db;
  const std::vector<Tree> trees{{{"gone.py", file_content(""), {}}, {"net.py", file_content("1\n"), {}}},
                                {{"net.py", file_content("2\n"), {}}}};
  for (const Tree& tree : trees) {
    RunDetails run = made_run(std::to_string(tree.size()), "//:train");
    add_source(run, "lib", content_of(tree));
    run.trees = {{content_of(tree).digest, std::make_shared<Tree>(tree)}};
    record_build(db.path, {run});
  }
  Lineage lineage = db.open();
  const Difference difference = compare_runs(lineage, 1, 2, reader_of({"1\n", "2\n"}))[0].differences.at(0);
  CHECK(difference.files == Strings{"net.py changed", "gone.py removed"});
  CHECK(difference.diff == "--- net.py\n+++ net.py\n@@ -1 +1 @@\n-1\n+2\n");
}

}  // namespace mlbuild::test
