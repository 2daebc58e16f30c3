#include <csignal>

#include "e2e/every_sandbox.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

/// A script that needs a fresh folder unless it resumes, and says what it was given.
void declare_resumable(const TestWorkspace& ws, const std::string& after_second, const std::string& target) {
  ws.write("train.sh", R"~(echo "given <$*>" >&2
    if [ $# = 0 ]; then mkdir run run/samples; first=1; else first=$(( $(cat "$2") + 1 )); fi
    for epoch in $(seq $first ${EPOCHS:-3}); do
      echo $epoch > run/epoch-$epoch
      echo $epoch >> run/samples/log
      if [ $epoch = 2 ]; then )~" +
                           after_second + "; fi\ndone\n");
  ws.write("BUILD.toml", "[train]\nmay_read = ['.']\noutputs = { run = 'run/' }\n" + target);
}

const std::string kResumes =
    "command = 'bash -e train.sh'\ncheckpoint = { path = 'run/', args = ['--resume', 'run/epoch-*'] }\n";

TEST_IN_EVERY_SANDBOX(resumes_own_folder, "a script resumes from its own folder after a kill") {
  const Pause pause;
  declare_resumable(ws, pause.command(), kResumes);
  ws.write("run/epoch-9", "9\n");
  Process build = ws.start({"//:train"});
  pause.wait_until_reached();
  build.signal(SIGKILL);
  build.wait();
  pause.wait_until_left();
  CHECK(contains(ws.build().err, "given <--resume run/epoch-2>"));
  CHECK(ws.output("train/run/samples/log") == "1\n2\n3\n");
  CHECK(ws.shell("ls run") == "epoch-9\n");
  CHECK(ws.ran().empty());
}

TEST_CASE("a script's checkpoint outlasts failures, and --force or other code starts anew") {
  const TestWorkspace ws;
  declare_resumable(ws, "exit 1", kResumes);
  ws.build({}, 1);
  CHECK(contains(ws.build({"--force"}, 1).err, "given <>"));
  declare_resumable(ws, "exit 2", kResumes);
  CHECK(contains(ws.build({}, 1).err, "given <>"));
  const Report resumed = ws.build();
  CHECK(resumed["//:train"].warnings.empty());
  CHECK(ws.output("train/run/samples/log") == "1\n2\n3\n");
}

TEST_CASE("a script's checkpoint can grow") {
  const TestWorkspace ws;
  declare_resumable(ws, "true", R"(command = 'bash -e train.sh "$@" | cat'
    params = { epochs = 10 }
    env = { EPOCHS = '${{params.epochs}}' }
    checkpoint = { path = 'run/', args = ['--resume', 'run/epoch-*'], grows = 'epochs' })");
  ws.build();
  CHECK(contains(ws.build({"--set", "//:train.epochs=11"}).err, "given <--resume run/epoch-10>"));
  CHECK(ws.output("train/run/samples/log") == ws.shell("seq 11"));
}

TEST_CASE("a script's checkpoint may be one file, or lie in an output's placeholder") {
  const TestWorkspace ws;
  ws.write("t.sh", "if [ $# = 1 ]; then echo one > $1; exit 1; fi; cat ${2#--from=} > $1.2; mv $1.2 $1");
  std::string lines =
      "command = ['sh', 't.sh', 'last']\ncheckpoint = { path = 'last', args = ['--from=last'] }";
  SECTION("a file") {}
  SECTION("a placeholder") {
    lines = "command = 'sh t.sh ${{outputs.o}}'\ncheckpoint = { path = 'last', args = ['${{outputs.o}}'] }";
  }
  ws.write("BUILD.toml", "[a]\nsrcs = ['t.sh']\noutputs = { o = 'last' }\n" + lines);
  ws.build({}, 1);
  ws.build();
  CHECK(ws.output("a/last") == "one\n");
}

TEST_CASE("a script that failed before it saved the file that args name starts anew") {
  const TestWorkspace ws;
  ws.write("t.sh", "echo \"given <$*>\" >&2; mkdir run; echo 1 > run/settings; exit 1");
  ws.write("BUILD.toml",
           "[a]\nsrcs = ['t.sh']\ncommand = 'sh -e t.sh'\n"
           "checkpoint = { path = 'run', args = ['--resume', 'run/last'] }");
  ws.build({}, 1);
  const std::string said = ws.build({}, 1).err;
  CHECK(contains(said, "given <>"));
  CHECK(!contains(said, "exists"));
}

TEST_CASE("a step that never wrote to its checkpoint is told so") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("plain", "echo > $OUT", "checkpoint = true") +
                             step("own", "echo > $OUT", "checkpoint = { path = 'run/' }") +
                             step("tidy", "touch $MLBUILD_CHECKPOINT/x $OUT; rm $MLBUILD_CHECKPOINT/x",
                                  "checkpoint = true"));
  const Report report = ws.build();
  CHECK(contains(report["//:plain"].warnings, "never wrote to $MLBUILD_CHECKPOINT"));
  CHECK(contains(report["//:own"].warnings, "left nothing at run"));
  CHECK(report["//:tidy"].warnings.empty());
}

TEST_CASE("a faulty script checkpoint is refused before anything runs") {
  const TestWorkspace ws;
  for (const auto& [checkpoint, error] :
       std::vector<std::pair<std::string, std::string>>{{"{ args = ['-r'] }", "needs `path`"},
                                                        {"{ path = '.' }", "of its own"},
                                                        {"{ path = '../run' }", "inside the workspace"},
                                                        {"{ path = 'run-*' }", "wildcard"},
                                                        {"{ path = 'run', args = ['-r'] }", "\"$@\""}}) {
    ws.write("BUILD.toml", "[a]\ncommand = 'true && true'\ncheckpoint = " + checkpoint);
    CHECK(contains(ws.run({"//:a"}, 2).err, error));
  }
}

}  // namespace
}  // namespace mlbuild::test
