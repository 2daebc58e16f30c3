#include "cache/result_index.h"

#include "support/fake_build.h"

namespace mlbuild::test {
namespace {

/// One target that reads the file `config`.
class Versions : public FakeBuild {
 public:
  Versions() {
    declare(fake_step("a", "may_read = ['.']"));
    machine.uses = {{ObservedInput::Kind::File, "config"}};
  }

  std::string build_with(const std::string& config) {
    write("config", config);
    clock.advance(1);
    return build();
  }
};

TEST_CASE("every version of the code keeps its result, and a lookup reads only its own") {
  Versions fake;
  Strings runs;
  for (int version = 0; version < 100; ++version) {
    REQUIRE(fake.build_with(std::to_string(version)) == "a");
    runs.push_back(fake.report("a").result->run);
  }
  Job job = fake.machine.jobs.at(0);
  CHECK(fake.store().path_sets(job.key).size() == 1);
  ResultIndex index(fake.store(), fake.engine().worker().analyzer());
  CHECK(index.candidates(job, Granularity::Bytes).size() == 1);
  for (int version = 0; version < 100; version += 9) {
    CHECK(fake.build_with(std::to_string(version)) == "");
    CHECK(fake.report("a").result->run == runs[version]);
  }
}

TEST_CASE("versions that use other files have path sets of their own") {
  Versions fake;
  fake.write("extra", "1");
  fake.build_with("plain");
  fake.machine.uses.push_back({ObservedInput::Kind::File, "extra"});
  fake.build_with("with extra");
  CHECK(fake.store().path_sets(fake.machine.jobs.at(0).key).size() == 2);
  fake.write("extra", "22");
  CHECK(fake.build_with("plain") == "");
  CHECK(fake.build_with("with extra") == "a");
}

TEST_CASE("a result that an earlier release stored under the key is a hit, until a forced run replaces it") {
  Versions fake;
  fake.build_with("old");
  RunRecord record = fake.runs.at(0);
  const StoreLayout layout = fake.store().layout();
  for (const char* area : {"results", "path-sets", "aliases"}) {
    remove_tree(layout.area(area));
  }
  record.result.strong_key = {};
  fake.store().put_result(record, false);
  CHECK(fake.build_with("new") == "a");
  CHECK(fake.build_with("old") == "");
  CHECK(fake.report("a").result->run == record.result.run);

  fake.options.mode = BuildMode::Force;
  CHECK(fake.build() == "a");
  CHECK(fake.store().results(record.result.key).empty());
}

TEST_CASE("a damaged index costs a run, which mends it") {
  Versions fake;
  fake.build_with("one");
  const ActionKey key = fake.machine.jobs.at(0).key;
  fake.build_with("two");
  const std::string folder = fake.store().layout().path_sets(key);
  write_file(folder + "/" + list_folder(folder).at(0).name, "junk");
  CHECK(fake.build_with("three") == "a");
  CHECK(fake.build_with("one") == "");
}

}  // namespace
}  // namespace mlbuild::test
