#include "action/action.h"

#include "action/recorded_action.h"
#include "base/encoding.h"
#include "base/path.h"
#include "os/libraries/archive.h"
#include "os/libraries/sha256.h"
#include "support/fake_build.h"
#include "support/locations.h"

namespace mlbuild::test {
namespace {

Content file_of(std::string_view bytes) {
  return {Content::Kind::File, Digest::of(bytes), bytes.size()};
}

/// It has each field that a manifest of format 1 can have.
Action full_action() {
  return {.package = "models",
          .rule_package = "rules",
          .command = {{"python", "train.py", "a \"word\"\twith\nall\\"}, false, {}},
          .params = {{"lr", Value::of_float(1), {}}, {"name", Value::of_string("1"), {}}},
          .inputs = {{"data", "rows.csv", "data/rows.csv"}, {"optional", "", ""}},
          .files = {{"source", "models/train.py", "models/train.py", file_of("code"), ""},
                    {"input", "data", "//data:rows#file", file_of("rows"), "0123"}},
          .outputs = {{"log", "log.txt", Output::Shape::File, {}}, {"model", "m", Output::Shape::Folder, {}}},
          .env = {{"MODE", "fast", {}}},
          .pass_env = {{"ABSENT", "unset", {}}, {"SEED", Digest::of("7").hex(), {}}},
          .secrets = {"TOKEN"},
          .tools = {"git"},
          .cpus = 3,
          .gpus = 2,
          .network = true,
          .environment = PinnedEnvironment{{.variables = {"A=b"}},
                                           {"sha256:00", "3.12", {"forge::tool=1.0=0"}, {"numpy==2.0"}}},
          .trainer = TrainerIdentity{"sources", "2.10", "gcc"},
          .label = "//models:train",
          .memory = 1 << 20,
          .caches = {"hub"},
          .checkpoint = true,
          .grows = "lr",
          .timeout = 90};
}

RunRecord record_without_action(const Action& action) {
  return {.label = action.label, .manifest = manifest_of(action).text(), .inputs = action.files};
}

TEST_CASE("an action reads back from its encoding, with the same key") {
  Action action = full_action();
  action.outputs[0].from = "logs/**/log.txt";
  const Action again = decode<Action>(encode(action)).value();
  CHECK(manifest_of(again).text() == manifest_of(action).text());
  CHECK(family_key(again) == family_key(action));
  CHECK(again.label == action.label);
  CHECK(again.memory == action.memory);
  CHECK(again.caches == action.caches);
  CHECK(again.checkpoint);
  CHECK(again.timeout == action.timeout);
}

TEST_CASE("the label, limits and producers of an action are not in its key") {
  Action other = full_action();
  other.label = "//models:renamed";
  other.memory = 0;
  other.timeout = 0;
  other.files[1].producer = "4567";
  CHECK(manifest_of(other).key() == manifest_of(full_action()).key());
}

TEST_CASE("a run's record holds no passed value, secret or credential of a URL") {
  FakeBuild fake;
  fake.variables = {{"PASSED", "passed-value"}, {"TOKEN", "secret-value"}};
  fake.write("data", "rows");
  // The first URL serves, so the second is never asked.
  fake.declare(fake_step("a", "pass_env = ['PASS*']\nsecrets = ['TOKEN']") +
               fmt::format("[get]\nrule = 'fetch'\nparams.sha256 = '{}'\nparams.urls = ['file://{}', "
                           "'http://me:password-value@127.0.0.1/rows?signature=query-value']\n",
                           sha256_of_file(fake.path("data")), fake.path("data")));
  REQUIRE(fake.build() == "a");
  CHECK(fake.machine.jobs[0].credentials.passed.at(0).value == "passed-value");
  REQUIRE(fake.runs.size() == 2);
  const std::string stored = encode(fake.runs);
  CHECK_MENTIONS(stored, "PASSED");
  CHECK_MENTIONS(stored, "127.0.0.1/rows");
  CHECK_OMITS(stored, "-value");
}

TEST_CASE("a record without an action gives back one with the same manifest") {
  Action action = full_action();
  SECTION("a program and its arguments") {}
  SECTION("a script") {
    action.command = {{"echo 'a\tb'\nexit"}, true, {}};
  }
  SECTION("a download") {
    action = {.kind = Action::Kind::Fetch, .params = {{"sha256", Value::of_string("00"), {}}}};
  }
  const RunRecord record = record_without_action(action);
  CHECK(manifest_of(action_of(record)).text() == record.manifest);
}

TEST_CASE("each record of the workspace that was saved in format 1 gives back its key") {
  const TemporaryFolder folder;
  REQUIRE(unpack(source_folder() + "/tests/e2e/format1.tar.gz", folder.path("saved"), "the workspace"));
  const std::string results = folder.path("saved/.mlbuild/store/results");
  const Strings files = files_below(results);
  REQUIRE(files.size() == 2);
  for (const std::string& file : files) {
    const RunRecord record = read_results(join_path(results, file)).value().at(0);
    CHECK_FALSE(record.action);
    CHECK(manifest_of(action_of(record)).key() == record.result.key);
  }
}

TEST_CASE("a recorded action that names a place outside the step's folders is refused") {
  Action action = full_action();
  action.outputs[0].path = "../log.txt";
  RunRecord record = record_without_action(action);
  CHECK_THROWS_AS(action_of(record), Error);
  record.action = std::make_shared<const Action>(action);
  CHECK_THROWS_AS(action_of(record), Error);
}

}  // namespace
}  // namespace mlbuild::test
