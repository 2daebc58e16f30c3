#include <filesystem>
#include <optional>
#include <string>

#include "cache/cache.h"
#include "cache/recording.h"
#include "os/fs/files.h"
#include "support/catch.h"
#include "support/fakes.h"

namespace mlbuild::test {
namespace {

using Depth = Query::Depth;
using Place = Hit::Place;

struct Past : PastRuns {
  std::optional<Previous> previous(const std::string& /*label*/) override { return last; }
  std::optional<Previous> last;
};

struct QuietListener : JobListener {
  void notice(const std::string& /*text*/) override {}
};

/// A workspace with one target, and all that its lookup needs. `shared_folder` is its shared cache.
class Checkout {
  TemporaryFolder folder_;

 public:
  explicit Checkout(const std::string& shared_folder = "")
      : workspace(make_workspace(shared_folder)),
        digests(workspace.state_folder() + "/file-digests"),
        store(workspace.store_folder(), digests),
        shared(workspace.cache, workspace.top, store, [](const std::string& /*notice*/) {}),
        outputs(workspace.output_folder(), store),
        memory(LastResultIndex::file_in(workspace.state_folder())),
        executor(machine, store) {
    machine.host_files = {{"/bin/tool", "one"}};
    target.label = {"", "a"};
    target.outputs = {{"out", "out", Output::Shape::File, {}}, {"all", "all", Output::Shape::Folder, {}}};
    job.action = {.command = {{"make"}}, .outputs = target.outputs, .label = "//:a"};
    set_rate(0.1);
  }

  void set_rate(double rate) {
    job.action.params = {{"lr", Value::of_float(rate), {}}};
    job.derive_key();
  }

  /// Does what a build does with a miss.
  RunRecord run() {
    job.run = random_name(32);
    RunRecord record = begin_record(job);
    QuietListener listener;
    Outcome outcome = executor.run(job, listener);
    end_record(job, outcome, store, record);
    REQUIRE(outputs.place(target.label, record.result.outputs));
    memory.put(target.label, record.result);
    past.last = PastRuns::Previous{job.manifest};
    shared.upload_result({record, job.manifest});
    shared.finish();
    return record;
  }

  Query query(Depth depth = Depth::Full) { return {target, job, executor, depth}; }

  /// With a new cache, as in a new build.
  Lookup look_up(const Query& asked) {
    PythonEditAnalyzer analyzer(store, [](const Job& /*job*/) { return Strings(); });
    const Validator validator(store, analyzer);
    ResultIndex index(store, analyzer);
    return Cache({workspace, store, shared, outputs, memory, past}, validator, index).look_up(asked);
  }
  Lookup look_up(Depth depth = Depth::Full) { return look_up(query(depth)); }

  std::string output(const std::string& name) const { return outputs.path_of(target.label, name); }
  std::string blob_of_out(const RunRecord& record) const {
    return store.layout().blob(record.result.outputs.at(0).content.digest);
  }

  /// The name, time and digest of every file.
  Strings snapshot() const {
    Strings files;
    for (const std::string& name : files_below(folder_.path())) {
      const std::string path = folder_.path(name);
      const int64_t time = std::filesystem::last_write_time(path).time_since_epoch().count();
      files.push_back(fmt::format("{} {} {}", name, time, Digest::of(read_file(path)).hex()));
    }
    return files;
  }

  Workspace workspace;
  FileDigests digests;
  Store store;
  SharedCache shared;
  OutputFolder outputs;
  LastResultIndex memory;
  FakeMachine machine;
  FakeExecutor executor;
  Past past;
  Target target;
  Job job;

 private:
  Workspace make_workspace(const std::string& shared_folder) const {
    folder_.write("workspace.toml",
                  shared_folder.empty() ? "" : "[cache]\nremote = 'file://" + shared_folder + "'\n");
    Workspace made = open_workspace(folder_.path());
    made.prepare_state_folder();
    return made;
  }
};

void check_hit(const Lookup& lookup, Place place, const RunRecord& record) {
  INFO(join(lookup.reasons, "; "));
  REQUIRE(lookup.hit);
  CHECK(lookup.hit->place == place);
  CHECK(lookup.hit->record.result.run == record.result.run);
  CHECK(lookup.reasons.empty());
}

void check_miss(const Lookup& lookup, const Strings& reasons) {
  CHECK_FALSE(lookup.hit);
  CHECK(join(lookup.reasons, "; ") == join(reasons, "; "));
}

TEST_CASE("a hit is in mlbuild-out until an output there changes, and then in the store") {
  Checkout here;
  const RunRecord record = here.run();
  check_hit(here.look_up(Depth::Quick), Place::Outputs, record);
  remove_tree(here.output("out"));
  const Lookup lookup = here.look_up(Depth::Quick);
  check_hit(lookup, Place::Store, record);
  CHECK(lookup.hit->altered == Strings{"out"});
}

TEST_CASE(
    "what an observed step used does not hold if it names an outside path, and is from when those were "
    "hidden") {
  Checkout here;
  here.job.action.readable = std::make_shared<const Tree>();
  PythonEditAnalyzer analyzer(here.store, [](const Job& /*job*/) { return Strings(); });
  ObservedInputs inputs{{ObservedInput::Kind::File, "absent"}};
  CHECK(analyzer.analyze(inputs, here.job, Detail::AllChanges).holds());
  here.job.action.command.words = {"cat", "../weights"};
  CHECK_FALSE(analyzer.analyze(inputs, here.job, Detail::AllChanges).holds());
  inputs.push_back({ObservedInput::Kind::Variable});
  CHECK(analyzer.analyze(inputs, here.job, Detail::AllChanges).holds());
}

TEST_CASE("going back to an earlier action is a hit in the store") {
  Checkout here;
  const RunRecord first = here.run();
  here.set_rate(0.2);
  here.run();
  here.set_rate(0.1);
  check_hit(here.look_up(), Place::Store, first);
}

TEST_CASE("another checkout's result is a hit in the shared cache, and its files stay there") {
  const TemporaryFolder shared;
  const RunRecord record = Checkout(shared.path()).run();
  Checkout here(shared.path());
  check_miss(here.look_up(Depth::Quick), {});
  check_hit(here.look_up(Depth::Full), Place::SharedCache, record);
  check_hit(here.look_up(Depth::DryRun), Place::SharedCache, record);
  CHECK_FALSE(status_of(here.blob_of_out(record)).exists());
  CHECK_FALSE(status_of(here.output("")).exists());
  CHECK(here.store.results(here.job.key).empty());
}

TEST_CASE("a shared result is no hit on another host, or if its outputs are not the target's") {
  const TemporaryFolder shared;
  Checkout(shared.path()).run();
  Checkout here(shared.path());
  REQUIRE(here.look_up().hit);
  SECTION("host") {
    here.machine.host_files["/bin/tool"] = "two";
  }
  SECTION("outputs") {
    here.target.outputs[0].path = "elsewhere";
  }
  CHECK_FALSE(here.look_up().hit);
}

TEST_CASE("a miss with no difference says what is known of the target") {
  Checkout here;
  check_miss(here.look_up(), {"never built"});
  here.past.last = PastRuns::Previous{here.job.manifest, true};
  check_miss(here.look_up(), {"its last run did not succeed"});
  here.past.last->failed = false;
  check_miss(here.look_up(), {"the store has no result for it"});
}

TEST_CASE("a miss names every difference, unless the lookup is quick") {
  Checkout here;
  here.run();
  here.job.action.env = {{"MODE", "fast", {}}};
  here.set_rate(0.2);
  here.machine.host_files["/bin/tool"] = "two";
  check_miss(here.look_up(), {"param lr: 0.1 -> 0.2", "env MODE added: \"fast\"", "/bin/tool changed"});
  check_miss(here.look_up(Depth::Quick), {});
}

TEST_CASE("a forced or uncached step is a miss, whatever is stored") {
  Checkout here;
  here.run();
  Query forced = here.query();
  forced.forced = true;
  check_miss(here.look_up(forced), {"forced with --force"});
  here.job.action.cache = false;
  check_miss(here.look_up(), {"cache = false"});
}

TEST_CASE("one key has a result for each host") {
  Checkout here;
  const RunRecord first = here.run();
  here.machine.host_files["/bin/tool"] = "two";
  const Lookup lookup = here.look_up();
  check_miss(lookup, {"/bin/tool changed"});
  CHECK(lookup.damaged.empty());
  const RunRecord second = here.run();
  check_hit(here.look_up(), Place::Outputs, second);
  here.machine.host_files["/bin/tool"] = "one";
  check_hit(here.look_up(), Place::Store, first);
}

TEST_CASE("a long list of changes on the host is cut short") {
  Checkout here;
  here.machine.host_files.clear();
  for (int i = 0; i < 30; ++i) {
    here.machine.host_files[fmt::format("/lib/{}", i)] = "one";
  }
  here.run();
  for (auto& [path, bytes] : here.machine.host_files) {
    bytes = "two";
  }
  const Strings reasons = here.look_up().reasons;
  REQUIRE(reasons.size() == 20);
  CHECK(reasons.back() == "and 11 more changes");
}

TEST_CASE("a result that was not watched holds only where nothing can be watched") {
  Checkout here;
  here.machine.supports_tracing = false;
  const RunRecord record = here.run();
  check_hit(here.look_up(), Place::Outputs, record);
  here.machine.supports_tracing = true;
  check_miss(here.look_up(), {"its result was made where what it used could not be watched"});
}

TEST_CASE("a result that lacks a part is reported as damaged, and left in the store") {
  Checkout here;
  const RunRecord record = here.run();
  Query query = here.query();
  SECTION("a file") {
    remove_tree(here.blob_of_out(record));
    remove_tree(here.output(""));
  }
  SECTION("a folder's listing") {
    remove_tree(here.store.layout().blob(record.result.outputs.at(1).content.digest));
    remove_tree(here.output(""));
  }
  SECTION("its host inputs") {
    remove_tree(here.store.layout().blob(record.result.host_inputs));
  }
  SECTION("the caller could not place it") {
    query.rejected = {record.result.run};
  }
  const Lookup lookup = here.look_up(query);
  check_miss(lookup, {"its stored result is damaged or incomplete"});
  REQUIRE(lookup.damaged.size() == 1);
  CHECK(lookup.damaged[0].result.run == record.result.run);
  CHECK(here.store.results(here.job.key).size() == 1);
}

TEST_CASE("a file that only mlbuild-out still has keeps its result a hit") {
  Checkout here;
  const RunRecord record = here.run();
  remove_tree(here.blob_of_out(record));
  here.memory.put(here.target.label, {});
  check_hit(here.look_up(), Place::Store, record);
}

TEST_CASE("a lookup changes no file") {
  Checkout here;
  const RunRecord record = here.run();
  SECTION("a hit in mlbuild-out") {}
  SECTION("a hit in the store") {
    remove_tree(here.output(""));
  }
  SECTION("a miss") {
    here.set_rate(0.2);
  }
  SECTION("a damaged result") {
    remove_tree(here.output(""));
    remove_tree(here.blob_of_out(record));
  }
  const Strings before = here.snapshot();
  for (const Depth depth : {Depth::Quick, Depth::Full, Depth::DryRun}) {
    here.look_up(depth);
  }
  CHECK(here.snapshot() == before);
}

}  // namespace
}  // namespace mlbuild::test
