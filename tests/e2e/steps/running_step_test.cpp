#include "e2e/every_sandbox.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

TEST_IN_EVERY_SANDBOX(offers_working_folder,
                      "the folder offered for watching is the one that the step writes to") {
  const Pause pause;
  const std::string command = "command = 'mkdir -p logs; touch logs/events; " + pause.command() + "'\n";
  ws.write("sub/BUILD.toml", "[declared]\noutputs.logs = 'logs/'\n" + command +
                                 "[observed]\nmay_read = ['.']\noutputs.logs = 'logs/'\n" + command);
  Process build = ws.start({"//...", "-j", "2"});
  const std::string offer = "can be watched in ";
  build.wait_for(offer, 2);
  const std::string printed = build.err();
  for (const std::string_view line : split(printed, '\n')) {
    if (const size_t at = line.find(offer); at != std::string_view::npos) {
      CHECK(ws.shell("ls " + std::string(line.substr(at + offer.size())) + "/logs") == "events\n");
    }
  }
  CHECK(pause.finish(build).status == 0);
}

TEST_CASE("a breakpoint in a build names mlbuild shell, where it works") {
  TestWorkspace ws;
  ws.need_program("python3");
  ws.write("train.py", "x = 41\nbreakpoint()\nprint(x)\n");
  ws.write("BUILD.toml", "[a]\nmay_read = ['.']\ncommand = 'python3 train.py'\n" +
                             step("redirected", "python3 train.py > $OUT", "srcs = ['train.py']"));
  const Report report = ws.build({"-k"}, 1);
  CHECK_MENTIONS(report["//:a"].hints, "`mlbuild shell //:a`");
  CHECK_MENTIONS(report["//:redirected"].hints, "`mlbuild shell //:redirected`");

  ws.launch.on_terminal = true;
  Process shell = ws.start({"shell", "//:a"});
  shell.wait_for("(mlbuild)");
  shell.type("python3 train.py; exit\n");
  shell.wait_for("(Pdb)");
  shell.type("p x * 1001\n");
  shell.wait_for("41041");
  shell.type("c\n");
  CHECK(shell.wait().status == 0);
}

}  // namespace
}  // namespace mlbuild::test
