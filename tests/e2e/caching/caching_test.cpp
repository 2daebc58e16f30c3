#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "e2e/pipeline.h"
#include "os/fs/files.h"

namespace mlbuild::test {
namespace {

/// Until mlbuild may remember the digests of the files that exist now.
void let_files_age() {
  usleep(2'200'000);
}

TEST_CASE("a first build runs every step, and a second runs none") {
  const Pipeline ws;
  ws.build_all();
  CHECK(ws.output("fit/out") == Pipeline::kModel);

  const Report again = ws.build();
  CHECK(again.with_status("cached") == Pipeline::kAll);
  CHECK(again["//:fit"].outputs.at("out") == "mlbuild-out/fit/out");
  CHECK(ws.build().build > again.build);
}

TEST_CASE("a new modification time alone runs nothing") {
  const Pipeline ws;
  ws.build_all();
  ws.shell("touch -d tomorrow raw.txt *.sh BUILD.toml");
  CHECK(ws.ran() == "");
}

TEST_CASE("an edit that keeps the size and the modification time of a remembered file is seen") {
  const Pipeline ws;
  let_files_age();
  ws.build_all();
  REQUIRE(ws.ran() == "");
  ws.shell("cp -p raw.txt ../was; printf uno 1<> raw.txt; touch -r ../was raw.txt");
  CHECK(ws.ran() == Pipeline::kAll);
  CHECK(ws.output("clean/out") == "uno\ntwo\n");
}

TEST_CASE("an edit within one timestamp tick is seen") {
  const Pipeline ws;
  // Only the first write to a mapped page sets the file's times, which forces the case on any kernel.
  const Descriptor file = open_file(ws.path("raw.txt"), O_RDWR);
  auto* bytes = static_cast<char*>(mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, file.get(), 0));
  const double written = steady_seconds();
  bytes[0] = 'A';
  ws.build({"//:clean"});
  const bool read_while_young = steady_seconds() - written < 1.9;
  bytes[0] = 'B';
  munmap(bytes, 1);
  if (!read_while_young) {
    SKIP("the machine is too busy to stage the case");
  }
  CHECK(ws.ran({"//:clean"}) == "clean");
  CHECK(ws.output("clean/out") == "Bne\ntwo\n");
}

TEST_CASE("going back to earlier inputs restores their results without a run") {
  const Pipeline ws;
  ws.build_all();
  ws.write("raw.txt", "other\n");
  CHECK(ws.ran() == Pipeline::kAll);
  ws.write("raw.txt", Pipeline::kRaw);
  CHECK(ws.ran() == "");
  CHECK(ws.output("fit/out") == Pipeline::kModel);
}

TEST_CASE("a step whose output comes out the same spares its dependents") {
  const Pipeline ws;
  ws.build_all();
  ws.write("raw.txt", "one\n# another note\ntwo\n");
  CHECK(ws.ran() == "clean");
}

TEST_CASE("a source's executable bit and name are in the key") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "for f in *.sh; do echo $f $(stat -Lc %A $f | cut -c4); done > $OUT",
                              "srcs = ['*.sh']"));
  ws.write("x.sh", "true\n");
  ws.build();
  CHECK(ws.output("a/out") == "x.sh -\n");
  ws.shell("chmod +x x.sh");
  ws.build();
  CHECK(ws.output("a/out") == "x.sh x\n");
  ws.shell("mv x.sh y.sh");
  ws.build();
  CHECK(ws.output("a/out") == "y.sh x\n");
}

TEST_CASE("every change inside a folder input is seen, also once its digests are remembered") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("a", "cd ${{inputs.data}}; { find . | sort; find . -type f | sort | xargs cat; } > $OUT",
                "inputs = { data = 'data/' }"));
  ws.write("data/deep/er/one", "1\n");
  ws.write("data/two", "2\n");
  let_files_age();
  ws.build();
  for (const char* edit :
       {"echo 3 > data/deep/er/one", "echo 4 > data/deep/.hidden", "mv data/two data/three",
        "mkdir data/empty", "rm data/three", "chmod +x data/deep/er/one"}) {
    INFO(edit);
    REQUIRE(ws.ran() == "");
    ws.shell(edit);
    CHECK(ws.ran() == "a");
    CHECK(ws.output("a/out") == ws.shell("cd data; find . | sort; find . -type f | sort | xargs cat"));
  }
}

TEST_CASE("a symlink among the sources counts as what it points to") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "cat link data/inner > $OUT", "srcs = ['link', 'data']"));
  ws.write("../far/file", "first\n");
  ws.shell("mkdir data; ln -s ../far/file link; ln -s ../../far/file data/inner");
  ws.build();
  CHECK(ws.output("a/out") == "first\nfirst\n");

  ws.write("../far/file", "second\n");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "second\nsecond\n");
  ws.shell("rm link; cp ../far/file link");
  CHECK(ws.ran() == "");
}

TEST_CASE("each key that the step can see reruns it, and each that it cannot does not") {
  TestWorkspace ws;
  ws.launch.env["GIVEN"] = "given value";
  ws.write("file", "x");
  const auto build_with = [&](const std::string& line) {
    ws.write("BUILD.toml", step("a", "echo 'loss 1' | tee $OUT", line));
    return ws.ran();
  };
  REQUIRE(build_with("") == "a");
  for (const char* line : {"srcs = ['file']", "inputs = { x = 'file' }", "inputs = { y = 'file' }",
                           "inputs = { x = { from = 'file', at = 'there' } }", "params = { p = 1 }",
                           "params = { p = 1.0 }", "params = { p = '1' }", "env = { E = '1' }",
                           "pass_env = ['GIVEN']", "secrets = ['GIVEN']", "network = true"}) {
    INFO(line);
    CHECK(build_with(line) == "a");
  }
  for (const char* line : {"description = 'words'", "timeout = '1h'", "retries = 2", "caches = ['hub']",
                           "resources = { memory = '1M' }", "resources = { cpus = 1 }", "manual = false",
                           "checkpoint = true", "scrape = { loss = 'loss (.*)' }"}) {
    INFO(line);
    CHECK(build_with(line) == "");
  }
}

TEST_CASE("the target's name and the layout of the TOML are not in the key, but the package is") {
  const TestWorkspace ws;
  ws.write("p/BUILD.toml", R"~([first]
params = { a = 1, b = 0.50 }
outputs = { out = "out" }
command = "date +%N > ${{outputs.out}}"
)~");
  ws.build();
  const std::string made = ws.output("p/first/out");
  ws.write("p/BUILD.toml", R"~(# Renamed, and laid out anew.
[second]
command = 'date +%N > ${{outputs.out}}'
outputs.out = "out"
[second.params]
b = 5e-1
a = 1
)~");
  CHECK(ws.ran() == "");
  CHECK(ws.output("p/second/out") == made);
  ws.shell("mv p q");
  CHECK(ws.ran() == "second");
}

TEST_CASE("a passed variable is in the key by value, and a secret by name") {
  TestWorkspace ws;
  ws.write("BUILD.toml",
           step("a", "echo ${SEED-unset} ${#TOKEN} > $OUT", "pass_env = ['SEED']\nsecrets = ['TOKEN']"));
  ws.launch.env["TOKEN"] = "first-token";
  ws.build();
  CHECK(ws.output("a/out") == "unset 11\n");
  ws.launch.env["SEED"] = "";
  CHECK(ws.ran() == "a");
  ws.launch.env["SEED"] = "7";
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "7 11\n");
  ws.launch.env["TOKEN"] = "another-token";
  CHECK(ws.ran() == "");
}

TEST_CASE("a moved workspace runs nothing") {
  Pipeline ws;
  ws.build_all();
  ws.shell("mv ../ws '../new place'");
  ws.top = ws.path("../new place");
  CHECK(ws.ran() == "");
}

TEST_CASE("two checkouts that share a cache do the work once, and the second has the lineage too") {
  Pipeline first;
  Pipeline second;
  first.launch.env["MLBUILD_CACHE_DIR"] = second.launch.env["MLBUILD_CACHE_DIR"] = first.path("../cache");
  first.build_all();
  CHECK(second.ran() == "");
  CHECK(second.output("fit/out") == Pipeline::kModel);
  CHECK_MENTIONS(second.run({"lineage", "//:score"}).out, "raw.txt");
}

TEST_CASE("a target with cache = false runs every time, and its dependents only when it changes") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("poll", "echo same > $OUT", "cache = false") +
                             step("use", "cp ${{inputs.x}} $OUT", "inputs = { x = ':poll' }"));
  CHECK(ws.ran() == "poll use");
  const Report again = ws.build();
  CHECK(again.ran() == "poll");
  CHECK(again.starts("poll") == 1);
}

TEST_CASE("forcing runs only the named targets again, and replaces their results") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("base", "echo 1 > $OUT") +
                             step("noisy", "date +%s%N > $OUT", "inputs = { x = ':base' }") +
                             step("use", "cp ${{inputs.x}} $OUT", "inputs = { x = ':noisy' }"));
  ws.build();
  const std::string before = ws.output("noisy/out");
  CHECK(ws.ran({"//:noisy", "--force"}) == "noisy");
  const std::string after = ws.output("noisy/out");
  CHECK(after != before);
  ws.run({"clean"});
  CHECK(ws.ran() == "use");
  CHECK(ws.output("use/out") == after);
}

TEST_CASE("a dry run names what is stale and why, and changes nothing") {
  const Pipeline ws;
  CHECK(ws.build({"-n"}).with_status("stale") == Pipeline::kAll);
  CHECK_FALSE(ws.exists("mlbuild-out/clean"));
  ws.build_all();

  ws.write("fit.sh", "echo changed\n");
  const Report plan = ws.build({"-n"});
  CHECK(plan.with_status("cached") == "clean");
  CHECK(plan.with_status("stale") == "fit score");
  CHECK_MENTIONS(plan["//:fit"].reasons, "fit.sh");
  CHECK(ws.output("fit/out") == Pipeline::kModel);
  CHECK(ws.ran() == "fit score");
}

TEST_CASE("a rerun names every cause with its old and new values, and so does why") {
  const Pipeline ws;
  ws.build_all();
  ws.write("fit.sh", std::string("# edited\n") + Pipeline::kFitScript);
  ws.write("raw.txt", "three\n");
  const Report report = ws.build({"--set", "//:fit.rate=0.25", "--set", "//:fit.env.MODE=quick"});
  CHECK_MENTIONS(report["//:clean"].reasons, "raw");
  const std::string why = ws.run({"why", "//:fit"}).out;
  for (const char* word : {"fit.sh", "rate", "0.5", "0.25", "MODE", "quick", "data"}) {
    CHECK_MENTIONS(report["//:fit"].reasons, word);
    CHECK_MENTIONS(why, word);
  }
}

TEST_CASE("a rerun for a changed folder names the file in it") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "cat ${{inputs.data}}/* > $OUT", "inputs = { data = 'data' }"));
  ws.write("data/steady.txt", "1");
  ws.write("data/edited.txt", "2");
  ws.build();
  ws.write("data/edited.txt", "3");
  const Report report = ws.build();
  CHECK_MENTIONS(report["//:a"].reasons, "edited.txt");
  CHECK_OMITS(report["//:a"].reasons, "steady.txt");
}

TEST_CASE("a check of reproducible steps runs them and their dependencies, and passes") {
  const Pipeline ws;
  ws.build_all();
  const Report report = ws.build({"//:fit", "--check"});
  CHECK(report.ran() == "clean fit");
  CHECK(report.starts("clean") == 1);
}

TEST_CASE("a check fails only the step whose bytes differ, and replaces nothing") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("noisy", "date +%s%N > $OUT") +
                             step("use", "cp ${{inputs.x}} $OUT", "inputs = { x = ':noisy' }"));
  ws.build();
  const std::string stored = ws.output("noisy/out");
  const Report report = ws.build({"//:use", "--check", "-k"}, 1);
  CHECK(report.with_status("failed") == "noisy");
  CHECK(report.ran() == "use");
  CHECK(ws.output("noisy/out") == stored);
  ws.run({"clean"});
  CHECK(ws.ran() == "");
  CHECK(ws.output("noisy/out") == stored);
}

}  // namespace
}  // namespace mlbuild::test
