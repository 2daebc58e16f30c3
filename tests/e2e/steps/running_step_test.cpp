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

}  // namespace
}  // namespace mlbuild::test
