#include "support/workspace.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a venv that is not activated, or is named by its path, gets a hint") {
  TestWorkspace ws;
  ws.need_program("python3");
  ws.shell("python3 -m venv --without-pip .venv; cd .venv/lib/*/site-packages; touch one.py two.py");
  ws.write("BUILD.toml", step("a", "python3 -c 'import one, two'; touch $OUT") +
                             step("b", ".venv/bin/python -V", "manual = true"));
  const std::string path = ws.launch.env["PATH"];
  ws.put_first_on_path(".venv/bin");
  ws.build();
  CHECK_MENTIONS(ws.build({":b"}, 1)["//:b"].hints, "leave .venv/bin/ out of the command");
  ws.launch.env["PATH"] = path;
  const TargetReport report = ws.build({}, 1)["//:a"];
  CHECK_MENTIONS(report.hints, "source .venv/bin/activate");
  CHECK(occurrences(report.reasons, "it used a virtual environment") == 1);
}

}  // namespace
}  // namespace mlbuild::test
