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

struct FieldClass {
  bool is_in_key;
  void (*change)(Action&);
};

/// One row for each member of Action, in order.
const std::vector<FieldClass> kFields{
    {true, [](Action& a) { a.kind = Action::Kind::Fetch; }},
    {true, [](Action& a) { a.package = "other"; }},
    {true, [](Action& a) { a.rule_package = "other"; }},
    {true, [](Action& a) { a.command.words[0] = "other"; }},
    {true, [](Action& a) { a.params[0].value = Value::of_float(2); }},
    {true, [](Action& a) { a.inputs[0].at = "other"; }},
    {true, [](Action& a) { a.files[0].content = file_of("other"); }},
    {true, [](Action& a) { a.outputs[0].from = "other"; }},
    {true, [](Action& a) { a.env[0].value = "other"; }},
    {true, [](Action& a) { a.pass_env[0].value = "other"; }},
    {true, [](Action& a) { a.secrets = {"OTHER"}; }},
    {true, [](Action& a) { a.tools = {"other"}; }},
    {true, [](Action& a) { ++a.cpus; }},
    {true, [](Action& a) { ++a.gpus; }},
    {true, [](Action& a) { a.network = false; }},
    {true, [](Action& a) { a.environment->pins.python = "3.13"; }},
    {true, [](Action& a) { a.trainer->sources = "other"; }},
    {false, [](Action& a) { a.label = "//models:other"; }},
    {false, [](Action& a) { a.rule = "other"; }},
    {false, [](Action& a) { a.urls = {"other"}; }},
    {false, [](Action& a) { a.memory = 0; }},
    {false, [](Action& a) { a.caches = {"other"}; }},
    {false, [](Action& a) { a.checkpoint = false; }},
    {false, [](Action& a) { a.grows = "name"; }},
    {false, [](Action& a) { a.timeout = 0; }},
    {false, [](Action& a) { a.cache = false; }},
    {true, [](Action& a) { a.readable = std::make_shared<const Tree>(); }},
    {true, [](Action& a) { a.each = Each{"data"}; }},
    {false, [](Action& a) { a.data_versions = {{"data", "other", {}}}; }},
    {true, [](Action& a) { ++a.nodes; }},
    {false, [](Action& a) { a.param_files = {{"lr", "other", {}}}; }},
    {false, [](Action& a) { a.overridden_keys = {"other"}; }},
    {true, [](Action& a) { a.is_offline = true; }},
    {false, [](Action& a) { a.script_checkpoint = {"run", {"--resume"}}; }},
};

/// Converts to any member's type.
struct AnyMember {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

template <class... Given>
constexpr size_t member_count() {
  if constexpr (requires { Action{Given()..., AnyMember()}; }) {
    return member_count<Given..., AnyMember>();
  } else {
    return sizeof...(Given);
  }
}

Strings encoded_members(const Action& action) {
  return std::apply([](const auto&... member) { return Strings{encode(member)...}; }, Action::fields(action));
}

TEST_CASE("each member of an action is encoded, and is classed as in its key or out of it") {
  const Strings before = encoded_members(full_action());
  REQUIRE(before.size() == member_count());
  REQUIRE(kFields.size() == member_count());
  for (size_t i = 0; i < kFields.size(); ++i) {
    INFO("member " << i);
    Action other = full_action();
    kFields[i].change(other);
    CHECK(encoded_members(other)[i] != before[i]);
    CHECK((manifest_of(other).key() != manifest_of(full_action()).key()) == kFields[i].is_in_key);
  }
}

TEST_CASE("the run that made an input is not in the key") {
  Action other = full_action();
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
