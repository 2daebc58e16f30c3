#include "support/workspace.h"

namespace mlbuild::test {
namespace {

constexpr const char* kDeclared = "params = { lr = 0.5 }\ninputs = { data = 'data' }\n";

TargetReport build(const TestWorkspace& ws, const std::string& command, int status,
                   const std::string& more = "") {
  ws.write("data", "rate: {{params.lr}}\n");
  ws.write("BUILD.toml", step("a", command, kDeclared + more));
  return ws.build({"//:a"}, status)["//:a"];
}

TEST_CASE("a step that fails with a misspelled placeholder is told the right spelling") {
  const TestWorkspace ws;
  CHECK_MENTIONS(build(ws, "echo ${params.other} > $OUT", 1).hints, "`${params.other}` is not a placeholder");
  CHECK_OMITS(build(ws, "echo ${{params.lr}} ${HOME} {{other.x}} {{params.; false", 1).hints, "placeholder");
}

TEST_CASE("a misspelled placeholder that would keep a value from the step is refused") {
  const TestWorkspace ws;
  ws.write("data", "");
  for (const Strings& each :
       std::vector<Strings>{{"echo {{ params.lr }} > $OUT", "", "params.lr"},
                            {"echo $RATE > $OUT", "env = { RATE = '${params.lr}' }", "params.lr"},
                            {"cp {{inputs.data}} $OUT", "", "inputs.data"}}) {
    ws.write("BUILD.toml", step("a", each[0], kDeclared + each[1]));
    const std::string said = ws.run({"//:a"}, 2).err;
    CHECK_MENTIONS(said, "BUILD.toml:");
    CHECK_MENTIONS(said, "did you mean `${{" + each[2] + "}}`?");
  }
}

TEST_CASE("text that is meant for a template engine gets no warning") {
  const TestWorkspace ws;
  CHECK(build(ws, "sed s/{{params.lr}}/${{params.lr}}/ ${{inputs.data}} > $OUT", 0).warnings == "");
  CHECK(ws.output("a/out") == "rate: 0.5\n");
  CHECK(build(ws, "echo {{params.lr}} | cat - $MLBUILD_PARAMS > $OUT", 0).warnings == "");
  CHECK(build(ws, "echo {{params.of_another_tool}} > $OUT", 0).warnings == "");
}

}  // namespace
}  // namespace mlbuild::test
