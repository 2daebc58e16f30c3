#include "workspace/workspace.h"

#include "support/catch.h"
#include "support/temporary_folder.h"
#include "workspace/declarations/loader.h"
#include "workspace/glob.h"
#include "workspace/params/params_file.h"
#include "workspace/settings/settings_file.h"

namespace mlbuild::test {
namespace {

/// A workspace in a temporary folder.
struct Project : TemporaryFolder {
  Project() { write("workspace.toml", ""); }

  Workspace open(mlbuild::Variables::Map variables = {}) const {
    Workspace workspace{.variables = mlbuild::Variables(std::move(variables)), .top = path(), .root = path()};
    workspace.pins = std::make_shared<Lockfile>(workspace.lock_file(), path("pins.lock"));
    read_settings(workspace);
    return workspace;
  }

  /// Copies of the targets that a build of the pattern needs, in the graph's order.
  std::vector<Target> load(const std::string& pattern, const Strings& sets = {}) const {
    const Workspace workspace = open();
    std::vector<Override> overrides;
    for (const std::string& text : sets) {
      overrides.push_back(Override::parse("--set", text, workspace));
    }
    PackageSet packages(workspace, overrides);
    const Graph graph =
        load_graph(workspace, packages, {workspace.parse_pattern(pattern)}, LoadPurpose::Build);
    std::vector<Target> targets;
    targets.reserve(graph.targets.size());
    for (const Target* target : graph.targets) {
      targets.push_back(*target);
    }
    return targets;
  }

  std::string labels(const std::string& pattern) const {
    Strings texts;
    for (const Target& target : load(pattern)) {
      texts.push_back(target.label.text());
    }
    return join(texts, " ");
  }
};

std::string step(const std::string& name, const std::string& more = {}) {
  return "[" + name + "]\ncommand = 'true'\noutputs.out = 'out'\n" + more + "\n";
}

Error error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("nothing was thrown");
}

TEST_CASE("a star matches within one name, and a double star crosses folders") {
  CHECK(name_matches("a*b*c", "a-b-b-c"));
  CHECK_FALSE(name_matches("ab*bc", "abc"));
  CHECK_FALSE(name_matches("a?[c]", "abc"));
  CHECK(glob_reach("src/*.py", "src") == GlobReach::Below);
  CHECK(glob_reach("src/*.py", "src/a.py") == GlobReach::Whole);
  CHECK(glob_reach("src/*.py", "src/deep/a.py") == GlobReach::None);
  CHECK(glob_reach("src/**/*.py", "src/deep/a.py") == GlobReach::Whole);
}

TEST_CASE("a glob skips hidden files and mlbuild-out, and ends at a loop of links") {
  const TemporaryFolder top;
  for (const char* file : {"a.py", ".b.py", "lib/c.py", "lib/d.txt", ".venv/e.py", "mlbuild-out/f.py"}) {
    top.write(file, "");
  }
  make_link("..", top.path("lib/up"));
  CHECK(expand_glob(top.path(), "**/*.py") == Strings{"a.py", "lib/c.py"});
  CHECK(expand_glob(top.path(), ".*.py") == Strings{".b.py"});
  CHECK(expand_glob(top.path(), "absent/*").empty());
}

TEST_CASE("a graph has producers first, and no package that is not needed is read") {
  const Project project;
  project.write("BUILD.toml", step("a", "inputs.x = '//data:b'") + step("unused"));
  project.write("data/BUILD.toml", step("b", "inputs.x = ':c'") + step("c"));
  project.write("broken/BUILD.toml", "not toml");
  CHECK(project.labels("//:a") == "//data:c //data:b //:a");
}

TEST_CASE("a pattern leaves out manual targets and the targets that need them") {
  const Project project;
  project.write("BUILD.toml", step("a") + step("b", "manual = true") + step("c", "inputs.x = ':b'"));
  CHECK(project.labels("//...") == "//:a");
  CHECK(project.labels("//:c") == "//:b //:c");
}

TEST_CASE("a matrix has a member for each combination") {
  const Project project;
  project.write("BUILD.toml", step("a", "params = { x = 0, y = 0 }\nmatrix = { x = [1, 2], y = [3, 4] }"));
  CHECK(project.labels("//:a") == "//:a[x=1,y=3] //:a[x=1,y=4] //:a[x=2,y=3] //:a[x=2,y=4]");
}

TEST_CASE("a misspelled key is reported with its place and the right spelling") {
  const Project project;
  project.write("models/BUILD.toml", step("a", "retrys = 1"));
  const Error error = error_of([&] { project.load("//models:a"); });
  CHECK(error.kind() == Error::Kind::Usage);
  CHECK(*error.location().file == "models/BUILD.toml");
  CHECK(error.location().line == 4);
  CHECK_MENTIONS(error.hint(), "\"retries\"");
}

TEST_CASE("a faulty declaration is refused in words that name the fault") {
  const std::map<std::string, std::string> faults{
      {"inputs.x = ':a'", "dependency cycle: //:a -> //:a"},
      {"inputs.x = ':b#model'", "//:b has no output \"model\""},
      {"inputs.x = 's3://bucket/file'", "not a folder of a bucket"},
      {"outputs.up = '../up'", "must be a path inside the target's output folder"},
      {"outputs.part = 'out/part'", "collides with the output out"},
      {"env.MLBUILD_CPUS = 2", "mlbuild sets MLBUILD_CPUS itself"},
      {"resources.memory = 4", "must be a size"},
      {"timeout = 'soon'", "must be a duration"}};
  for (const auto& fault : faults) {
    const Project project;
    project.write("BUILD.toml", step("a", fault.first) + step("b"));
    CHECK_MENTIONS(error_of([&] { project.load("//:a"); }).what(), fault.second);
  }
}

TEST_CASE("an override changes one target's param, and must name a param that exists") {
  const Project project;
  project.write("BUILD.toml", step("a", "params.epochs = 1") + step("b", "params.epochs = 1"));
  const std::vector<Target> targets = project.load("//...", {"//:a.epochs=5"});
  CHECK(targets.at(0).params.at(0).value.json() == "5");
  CHECK(targets.at(1).params.at(0).value.json() == "1");
  CHECK_MENTIONS(error_of([&] { project.load("//:a", {"//:a.epoch=5"}); }).hint(), "\"epochs\"");
}

TEST_CASE("a params file gives the named keys and the keys that they interpolate") {
  const Project project;
  project.write("p.yaml", "seed: 1\nother: 2\ntrain:\n  name: run-${seed}\n  lr: 0.1\n");
  project.write("BUILD.toml", step("a", "params_from = ['p.yaml#train']"));
  CHECK(names_of(project.load("//:a").at(0).params) == Strings{"seed", "train.lr", "train.name"});
}

TEST_CASE("an override reaches the params file and its aliases, and other values keep their spelling") {
  const Project project;
  project.write("p.yaml", "lr: &lr 0.1\ncopy: *lr\npython: 3.10\n");
  project.write("BUILD.toml", step("a", "params_from = ['p.yaml']"));
  const Target target = project.load("//:a", {"//:a.lr=0.5"}).at(0);
  CHECK(target.params_files.at(0)->text_for(target.params) == "lr: 0.5\ncopy: 0.5\npython: 3.10\n");
}

TEST_CASE("settings come from workspace.toml, and variables override the shared cache's") {
  const Project project;
  project.write("workspace.toml", R"(
    cache = { max_size = '2G', remote = 's3://team/cache', read_only = true }
    outputs = { place = 'requested', link_above = '1M' }
    notify = { command = 'ring', on = 'failure', after = '2m' }
    executors.lab = { kind = 'ssh', slots = 2, hosts = ['a', { host = 'b', slots = 3 }] })");
  const Workspace workspace = project.open();
  CHECK(workspace.cache.max_size == uint64_t{2} << 30);
  CHECK(workspace.cache.remote == "s3://team/cache");
  CHECK(workspace.cache.read_only);
  CHECK(workspace.outputs.only_requested);
  CHECK(workspace.outputs.link_above == 1 << 20);
  CHECK(workspace.notify.command == "ring");
  CHECK(workspace.notify.only_failures);
  CHECK(workspace.notify.after_seconds == 120);
  CHECK(names_of(workspace.executors.at(0).hosts) == Strings{"a", "b"});
  CHECK(workspace.executors.at(0).hosts.at(0).slots == 2);
  CHECK(workspace.executors.at(0).hosts.at(1).slots == 3);

  const CacheSettings cache =
      project.open({{"MLBUILD_REMOTE_CACHE", "/mnt/cache"}, {"MLBUILD_REMOTE_CACHE_READ_ONLY", "0"}}).cache;
  CHECK(cache.remote == "/mnt/cache");
  CHECK_FALSE(cache.read_only);
}

TEST_CASE("a faulty setting is refused in words that name the fault") {
  const std::map<std::string, std::string> faults{
      {"cache.max_size = 'big'", "must be a size"},
      {"cache.remot = ''", "remot"},
      {"outputs.place = 'some'", R"(must be "all" or "requested")"},
      {"notify.on = 'never'", R"(must be "always" or "failure")"},
      {"notify.after = 'soon'", "must be a duration"},
      {"workspace.root = '..'", "must name a folder inside the workspace"},
      {"executors.lab.kind = 'ssh'", "needs `hosts`"},
      {"modules.lib.rev = 'v1'", "needs `git`"}};
  for (const auto& fault : faults) {
    const Project project;
    project.write("workspace.toml", fault.first);
    CHECK_MENTIONS(error_of([&] { project.open(); }).what(), fault.second);
  }
}

TEST_CASE("the lock file keeps the pins of several writers, and drops only those that are not named") {
  const Project project;
  const Pin pin{{"pip", {"numpy==2.0"}}};
  const Workspace one = project.open();
  const Workspace other = project.open();
  one.pins->put("environments", "a", pin);
  other.pins->put("environments", "b on aarch64", pin);
  one.pins->put("modules", "a", pin);
  CHECK(other.pins->find("environments", "a") == pin);

  one.pins->keep_only("environments", {"b"});
  CHECK_FALSE(other.pins->find("environments", "a"));
  CHECK(other.pins->find("environments", "b on aarch64") == pin);
  CHECK(other.pins->find("modules", "a") == pin);
}

TEST_CASE("the lock file refuses a new pin under --locked, and says so when it has a merge conflict") {
  const Project project;
  const Workspace workspace = project.open();
  CHECK_NOTHROW(workspace.pins->require_open("a"));
  workspace.pins->mode = Lockfile::Mode::Locked;
  CHECK_MENTIONS(error_of([&] { workspace.pins->require_open("a"); }).what(), "--locked");

  project.write("mlbuild.lock", "<<<<<<< HEAD\n{}\n");
  CHECK_MENTIONS(error_of([&] { workspace.pins->find("modules", "a"); }).hint(), "merge conflict");
}

}  // namespace
}  // namespace mlbuild::test
