#include <unistd.h>

#include <csignal>
#include <deque>
#include <random>

#include "base/units.h"
#include "e2e/pipeline.h"
#include "os/fs/files.h"
#include "support/confinement.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

/// Three steps whose every output file ends with the text of the source `version`.
const char* const kVersioned = R"~(
[spread]
srcs = ["version"]
outputs = { files = "files/" }
command = "for i in 1 2 3 4 5 6; do { seq ${i}000; cat version; } > ${{outputs.files}}/$i; done"

[join]
inputs = { files = ":spread" }
outputs = { all = "all", last = "sub/last" }
command = "cat ${{inputs.files}}/* > ${{outputs.all}}; echo joining; tail -1 ${{outputs.all}} > ${{outputs.last}}"

[beside]
srcs = ["version"]
outputs = { copy = "copy" }
command = '''cp version ${{outputs.copy}}; echo '{"done": 1}' >> $MLBUILD_METRICS'''
)~";

void set_version(const TestWorkspace& ws, int version) {
  ws.write("version", "v" + std::to_string(version) + "\n");
}

/// The one version that all of a target's files have; -1 if some are missing, cut short or of another.
int version_of(const TestWorkspace& ws, const std::string& target, size_t file_count) {
  Strings versions;
  for (const std::string& file : files_below(ws.path("mlbuild-out/" + target))) {
    const std::string text = ws.output(target + "/" + file);
    const size_t mark = text.rfind('v');
    versions.push_back(mark != std::string::npos && text.ends_with('\n') ? text.substr(mark + 1) : "-1");
  }
  const bool complete = versions.size() == file_count;
  sort_unique(versions);
  return complete && versions.size() == 1 ? std::stoi(versions[0]) : -1;
}

void require_whole_outputs(const TestWorkspace& ws, int oldest, int newest) {
  for (const auto& [target, file_count] :
       {std::pair("spread", 6), std::pair("join", 2), std::pair("beside", 1)}) {
    INFO("the outputs of " << target);
    const int version = version_of(ws, target, file_count);
    REQUIRE(version >= oldest);
    REQUIRE(version <= newest);
  }
}

/// After a build of `version` was cut short.
void require_recovery(const TestWorkspace& ws, int version) {
  require_whole_outputs(ws, version - 1, version);
  ws.run({"fsck"});
  ws.build();
  require_whole_outputs(ws, version, version);
}

/// Takes all but `bytes` of the disk's free space.
void fill_disk(const std::string& filler, off_t bytes) {
  const Descriptor file = open_file(filler, O_WRONLY | O_CREAT | O_TRUNC);
  const std::string block(4096, 'x');
  off_t size = 0;
  while (write(file.get(), block.data(), block.size()) > 0) {
    size += 4096;
  }
  REQUIRE(ftruncate(file.get(), size - bytes) == 0);
}

/// Edits `input` while the step runs, and puts it back, with its times, before the step ends.
Report build_during_edit(const TestWorkspace& ws, const std::string& declaration, const std::string& input,
                         const std::string& path_in_step) {
  const Pause before;
  const Pause after;
  const std::string command =
      before.command() + "; head -c 3 " + path_in_step + " > $OUT; " + after.command();
  ws.write("BUILD.toml", step("a", command, declaration));
  ws.shell("cp -p " + input + " ../was");
  Process build = ws.start({"//:a", "--json"});
  before.wait_until_reached();
  ws.shell("printf new 1<> " + input);
  before.release();
  after.wait_until_reached();
  ws.shell("printf old 1<> " + input + "; touch -r ../was " + input);
  Report report(after.finish(build));

  Process next = ws.start({"//:a"});
  wait_until("the next build to end", [&] {
    before.release();
    after.release();
    return !next.running();
  });
  CHECK(next.wait().status == 0);
  CHECK(ws.output("a/out") == "old");
  return report;
}

TEST_CASE("an edit to a small source during the step does not reach the step") {
  const TestWorkspace ws;
  ws.write("code", "old");
  CHECK(build_during_edit(ws, "srcs = ['code']", "code", "code").ran() == "a");
}

TEST_CASE("a large input that is edited during the step and changed back fails the step") {
  const TestWorkspace ws;
  ws.write("large.bin", "old" + std::string(80 * kMiB, '.'));
  const Report report = build_during_edit(ws, "inputs.x = 'large.bin'", "large.bin", "${{inputs.x}}");
  CHECK_MENTIONS(report["//:a"].error, "large.bin");
}

TEST_CASE("an edit inside a folder input during the step is never cached, though it is changed back") {
  TestWorkspace ws;
  SECTION("mounted") {}
  SECTION("without namespaces") {
    ws.launch.without_namespaces = true;
  }
  ws.write("data/sub/file", "old");
  ws.write("data/large.bin", std::string(2 * kMiB, '.'));
  build_during_edit(ws, "inputs.x = 'data'", "data/sub/file", "${{inputs.x}}/sub/file");
}

TEST_CASE("a file that is in a folder input only while the step runs is never cached") {
  const TestWorkspace ws;
  const Pause before;
  const Pause after;
  ws.write("data/large.bin", std::string(2 * kMiB, '.'));
  ws.write("BUILD.toml", step("a", before.command() + "; ls ${{inputs.x}} > $OUT; " + after.command(),
                              "inputs.x = 'data'"));
  Process build = ws.start({"//:a"});
  before.wait_until_reached();
  ws.write("data/visitor", "");
  before.release();
  after.wait_until_reached();
  ws.remove("data/visitor");
  if (after.finish(build).status == 0) {
    CHECK(ws.output("a/out") == "large.bin\n");
  } else {
    CHECK(ws.build({"-n"}).with_status("stale") == "a");
  }
}

TEST_CASE(
    "after a kill at any of 200 moments the store is sound, outputs are whole and the next build is right") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", kVersioned);
  set_version(ws, 0);
  ws.build();

  // A kill that comes too late draws the later ones in, so that they cover a build on any machine.
  std::mt19937 random(20240607);
  double span = 0.1;
  for (int version = 1, kills = 0; kills < 200; ++version) {
    REQUIRE(version < 1000);
    const double delay = span * static_cast<double>(random() % 1000) / 1000;
    INFO("version " << version << ", killed after " << delay << " s");
    set_version(ws, version);
    Process build = ws.start({"//..."});
    usleep(static_cast<useconds_t>(delay * 1e6));
    build.signal(SIGKILL);
    const int status = build.wait().status;
    REQUIRE((status == 0 || status == -SIGKILL));
    kills += status == 0 ? 0 : 1;
    span *= status == 0 ? 0.8 : 1.03;
    require_recovery(ws, version);
  }
  CHECK_MENTIONS(ws.run({"lineage", "//:join"}).out, "//:spread");
}

TEST_CASE("a first build that is killed at any moment leaves state that the next can use") {
  for (useconds_t delay = 0; delay < 60'000; delay += 2'500) {
    INFO("killed after " << delay << " microseconds");
    const TestWorkspace ws;
    ws.write("BUILD.toml", kVersioned);
    set_version(ws, 0);
    Process build = ws.start({"//..."});
    usleep(delay);
    build.signal(SIGKILL);
    build.wait();
    ws.run({"fsck"});
    ws.build();
    require_whole_outputs(ws, 0, 0);
  }
}

TEST_CASE("however full the disk is, the store stays sound, outputs are whole and the next build is right") {
  TestWorkspace ws;
  const PrivateDisk disk(ws.path("../disk"), "64M");
  if (!disk.mounted()) {
    SKIP("this machine does not let a test mount a small disk");
  }
  ws.top = ws.path("../disk/ws");
  ws.write("workspace.toml", "");
  ws.write("BUILD.toml", kVersioned);
  set_version(ws, 0);
  ws.build();

  int failures = 0;
  for (int version = 1; version <= 40; ++version) {
    const off_t free_bytes = off_t{4096} * (version - 1) * (version + 4) / 5;
    INFO(free_bytes << " bytes were free");
    set_version(ws, version);
    fill_disk(ws.path("../filler"), free_bytes);
    const Outcome outcome = ws.run({"//..."}, TestWorkspace::kAnyStatus);
    if (outcome.status == 0) {
      require_whole_outputs(ws, version, version);
    } else {
      ++failures;
      CHECK(outcome.status == 1);
      CHECK((contains(outcome.err, "No space left") || contains(outcome.err, "disk is full")));
    }
    ws.remove("../filler");
    require_recovery(ws, version);
  }
  CHECK(failures > 0);
  CHECK(failures < 40);
}

TEST_CASE("a second build of the same step waits for the first instead of running it again") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml", step("a", pause.command() + "; echo made > $OUT"));
  Process first = ws.start({"//:a", "--json"});
  pause.wait_until_reached();
  Process second = ws.start({"//:a", "--json"});
  second.wait_for("wait");
  SECTION("and takes its result") {
    CHECK(Report(pause.finish(first)).ran() == "a");
    CHECK(Report(second.wait()).with_status("cached") == "a");
  }
  SECTION("and takes over if it is killed") {
    first.signal(SIGKILL);
    CHECK(Report(pause.finish(second)).ran() == "a");
  }
  CHECK(ws.output("a/out") == "made\n");
}

TEST_CASE("eight builds on one store, with gc running, run each step once and all succeed") {
  constexpr int kSteps = 12;
  const Pause pause;
  // Each build has a first step of its own, with the same output, which holds it until all have begun.
  std::string text = step("t0", pause.command() + "; echo 0 > $OUT", "params.build = -1");
  for (int i = 1; i <= kSteps; ++i) {
    text += step("t" + std::to_string(i), "{ cat ${{inputs.x}}; echo " + std::to_string(i) + "; } > $OUT",
                 "inputs.x = ':t" + std::to_string(i / 2) + "'");
  }
  std::deque<TestWorkspace> checkouts(4);
  for (TestWorkspace& ws : checkouts) {
    ws.launch.env["MLBUILD_CACHE_DIR"] = checkouts[0].path("../cache");
    ws.write("BUILD.toml", text);
  }
  std::deque<Process> builds;
  for (int i = 0; i < 8; ++i) {
    builds.push_back(
        checkouts[i % 4].start({"//...", "--json", "--set", "//:t0.build=" + std::to_string(i)}));
    builds.back().wait_for(start_mark("t0"));
  }

  std::string said;
  for (Process& build : builds) {
    wait_until("a build to end", [&] {
      for (int i = 0; i < 8; ++i) {
        pause.release();
      }
      checkouts[0].run({"gc", "--max-size", "0"});
      return !build.running();
    });
    const Report report(build.wait());
    INFO(report.err);
    CHECK(report.ok);
    said += report.err;
  }
  for (int i = 1; i <= kSteps; ++i) {
    CHECK(occurrences(said, start_mark("t" + std::to_string(i))) == 1);
  }
  for (const TestWorkspace& ws : checkouts) {
    CHECK(ws.output("t12/out") == "0\n1\n3\n6\n12\n");
    ws.run({"fsck"});
  }
}

TEST_CASE("damage to any one file of mlbuild's state never gives a wrong result") {
  const Pipeline model;
  model.build_all();
  for (const std::string& file : files_below(model.path(".mlbuild"))) {
    if (file.starts_with("lineage.db") || contains(file, "format") || contains(file, "version")) {
      continue;  // These cannot be worked out again, so damage to them is an error.
    }
    for (const char* damage : {"rm -f $f", "truncate -s $(( $(stat -c %s $f) / 2 )) $f",
                               "tr '\\0-\\377' '\\1-\\377\\0' < $f > ../junk; cat ../junk > $f"}) {
      INFO(file << ": " << damage);
      const TestWorkspace ws;
      ws.shell("cp -a " + model.top + "/. .; rm -rf mlbuild-out; f=.mlbuild/" + file + "; chmod u+w $f; " +
               damage);
      ws.build();
      REQUIRE(ws.output("fit/out") == Pipeline::kModel);
      REQUIRE(ws.output("score/out") == "17\n");
      REQUIRE(ws.ran() == "");
    }
  }
}

}  // namespace
}  // namespace mlbuild::test
