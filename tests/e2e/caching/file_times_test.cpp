#include "e2e/every_sandbox.h"

namespace mlbuild::test {
namespace {

const std::string kCheckpointInput = "inputs.c = { from = ':train', at = 'c' }\n";

/// //:train does `write` for each $n of the file `order`, in its output c/.
std::string writer_in_order(const std::string& write) {
  return "[train]\nsrcs = ['order']\noutputs.c = 'c/'\n"
         "command = 'mkdir c; for n in $(cat order); do sleep .02; " +
         write + "; done'\n";
}

std::string latest_by(const std::string& function) {
  return "import glob, os\nprint(*sorted(glob.glob('c/*'), key=os.path." + function + "))\n";
}

TEST_IN_EVERY_SANDBOX(outputs_keep_their_order, "the order in which another step wrote is seen, and counts") {
  for (const char* write : {"echo $n > c/$n", "mkdir c/$n; echo > c/$n/weights", "truncate -s 2M c/$n"}) {
    INFO(write);
    ws.write("BUILD.toml",
             writer_in_order(write) + step("declared", "echo $(ls -tr c) > $OUT", kCheckpointInput) +
                 step("names", "ls c > $OUT", kCheckpointInput) +
                 step("observed", "python3 m.py > $OUT", kCheckpointInput + "may_read = ['m.py']") +
                 step("status", "python3 c.py > $OUT", kCheckpointInput + "srcs = ['c.py']"));
    ws.write("m.py", latest_by("getmtime"));
    ws.write("c.py", latest_by("getctime"));
    ws.write("order", "2 3 1");
    ws.build();
    CHECK(ws.output("declared/out") == "2 3 1\n");
    CHECK(ws.output("observed/out") == "c/2 c/3 c/1\n");
    CHECK(ws.output("status/out") == "c/2 c/3 c/1\n");
    ws.write("order", "3 1 2");
    CHECK(ws.ran() == "declared observed status train");
    CHECK(ws.output("declared/out") == "3 1 2\n");
    CHECK(ws.ran() == "");
  }
}

TEST_IN_EVERY_SANDBOX(own_files_keep_their_order, "the order of your own files is seen, and counts") {
  ws.shell(
      "mkdir -p d/{a,b} && touch d/{a,b}/f && touch -d 2001-01-01 d/b d/a/f && touch -d 2002-01-01 d/a "
      "d/b/f");
  const std::string command = "echo $(ls -t d) $(ls -t d/*/f) > $OUT";
  ws.write("BUILD.toml", step("folder", command, "srcs = ['d']") + step("glob", command, "srcs = ['d/*/f']") +
                             step("input", command, "inputs.d = { from = 'd/', at = 'd' }") +
                             step("observed", command, "may_read = ['.']"));
  const auto expect = [&](const std::string& text) {
    CHECK(ws.ran() == "folder glob input observed");
    for (const std::string name : {"folder", "glob", "input", "observed"}) {
      CHECK(ws.output(name + "/out") == text);
    }
  };
  expect("a b d/b/f d/a/f\n");
  ws.shell("touch -d 2003-01-01 d/a d/b/f; touch BUILD.toml");
  CHECK(ws.ran() == "");
  ws.shell("touch -d 2004-01-01 d/b");
  expect("b a d/b/f d/a/f\n");
  ws.shell("touch -d 2005-01-01 d/a/f");
  expect("b a d/a/f d/b/f\n");
}

TEST_CASE("times count only if code that the step read asks for them") {
  const TestWorkspace ws;
  ws.shell("mkdir c; touch c/1; touch -d yesterday c/2");
  ws.write("latest.py", latest_by("getmtime"));
  ws.write("pack.py",
           "import glob, gzip, os, time\ngzip.compress(b'', mtime=0)\ntime.gmtime()\n"
           "print([os.path.getsize(path) for path in glob.glob('c/*')])\n");
  ws.write("BUILD.toml",
           step("asks", "python3 latest.py > $OUT", "may_read = ['.']") +
               step("plain", "python3 pack.py > $OUT; ls -l c | sort -t x", "may_read = ['.']"));
  ws.build();
  ws.shell("echo '# a comment' >> latest.py");
  CHECK(ws.ran() == "");
  ws.shell("touch -d 2001-01-01 c/1");
  const Report report = ws.build();
  CHECK(report.ran() == "asks");
  CHECK_MENTIONS(report["//:asks"].reasons, "their order changed");
  ws.shell("touch c/1");
  CHECK(ws.ran() == "");
  CHECK(ws.output("asks/out") == "c/2 c/1\n");
}

TEST_CASE("the order of outputs passes through the shared cache, and reproduce repeats it") {
  for (const std::string padding : {"", "; touch c/.{1..1100}"}) {
    TestWorkspace ours;
    TestWorkspace theirs;
    for (TestWorkspace* ws : {&ours, &theirs}) {
      ws->launch.env["MLBUILD_REMOTE_CACHE"] = ours.path("../cache");
      ws->write("order", "2 3 1");
      ws->write("m.py", latest_by("getmtime"));
      ws->write("BUILD.toml", writer_in_order("yes $n | head -c 2M > c/$n || true" + padding) +
                                  step("a", "python3 m.py > $OUT", kCheckpointInput + "may_read = ['.']") +
                                  step("b", "echo $(ls -tr c) > $OUT", kCheckpointInput));
    }
    ours.build({":a"});
    CHECK(theirs.ran() == "b");
    CHECK(theirs.output("b/out") == "2 3 1\n");
    ours.run({"reproduce", ":a"});
  }
}

TEST_CASE("a new order reaches a target with each, and a package that is otherwise unchanged") {
  const TestWorkspace ws;
  ws.shell("mkdir c texts many; touch c/1 texts/{1,2}; touch -d yesterday c/2");
  ws.shell(R"(printf "[m]\ncommand = 'true'\nmatrix.n = [$(seq -s, 210)]" > many/BUILD.toml)");
  ws.write("BUILD.toml",
           "[a]\nsrcs = ['c']\ninputs.d = 'texts/'\neach = 'd'\noutputs.o = 'o/'\n"
           "command = 'echo $(ls -t c) > ${{outputs.o}}/$(ls ${{inputs.d}})'\n");
  ws.build();
  ws.build();
  ws.shell("touch -d 2001-01-01 texts/1");
  CHECK(ws.ran() == "");
  REQUIRE(ws.exists(".mlbuild/hits"));
  ws.shell("touch -d 2001-01-01 c/1");
  ws.build();
  CHECK(ws.output("a/o/1") == "2 1\n");
}

}  // namespace
}  // namespace mlbuild::test
