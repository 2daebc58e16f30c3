#include <fmt/format.h>

#include "support/workspace.h"

namespace mlbuild::test {
namespace {

std::string target(const std::string& name, const std::string& command) {
  return fmt::format(R"(
[{}]
srcs = ['local', 'in']
params = {{ word = 'a b*', none = '', list = ['x', 'y z'], empty = [] }}
outputs.out = 'out'
command = '{}'
)",
                     name, command);
}

TEST_CASE("a command that only starts a program does what it does in bash") {
  TestWorkspace ws;
  ws.write("../tools/first/show", "not a program\n");
  ws.write("../tools/first/cat/keep", "");
  ws.write("../tools/bin/show", "#!/bin/sh\nprintf '[%s]' \"$@\"\n", 0755);
  ws.write("../tools/bin/unmarked", "echo ${BASH_VERSION:+bash}\n", 0755);
  ws.write("../tools/bin/printf", "#!/bin/sh\necho shadowed\n", 0755);
  ws.write("local", "#!/bin/sh\necho $0\n", 0755);
  ws.write("in", "text\n");
  ws.put_first_on_path("../tools/bin");
  ws.put_first_on_path("../tools/first");
  const Strings calls{
      "show  a=b ${{ params.word }} ${{params.none}} -${{params.list}}+ ${{params.empty}} @,:",
      "show ${{params.list}} i* ~ {a,b} $USER",
      "cat in",
      "unmarked",
      "printf builtin",
      "./local",
      "A=1 printenv A",
      "printenv PWD HOME",
      "readlink /proc/self/fd/0 /proc/self/cwd"};
  std::string declarations;
  for (size_t i = 0; i < calls.size(); ++i) {
    declarations += target(fmt::format("plain{}", i), calls[i] + " > ${{outputs.out}}") +
                    target(fmt::format("beside{}", i), calls[i] + " > out") +
                    target(fmt::format("bash{}", i), calls[i] + " > ${{outputs.out}}; :");
  }
  ws.write("BUILD.toml", declarations);
  ws.build();
  for (size_t i = 0; i < calls.size(); ++i) {
    INFO(calls[i]);
    CHECK(ws.output(fmt::format("plain{}/out", i)) == ws.output(fmt::format("bash{}/out", i)));
    CHECK(ws.output(fmt::format("beside{}/out", i)) == ws.output(fmt::format("bash{}/out", i)));
  }
}

TEST_CASE("a program that is started without bash is an input, as is its absence from earlier folders") {
  TestWorkspace ws;
  ws.write("../tools/first/other", "");
  ws.write("../tools/bin/say", "#!/bin/sh\necho one $PPID\n", 0755);
  ws.put_first_on_path("../tools/bin");
  ws.put_first_on_path("../tools/first");
  ws.write("BUILD.toml", "[a]\noutputs.out = 'out'\ncommand = 'say > ${{outputs.out}}'");
  ws.build();
  CHECK(ws.output("a/out") == "one 1\n");
  CHECK(ws.ran().empty());
  ws.write("../tools/bin/say", "#!/bin/sh\necho two\n", 0755);
  CHECK(ws.ran() == "a");
  ws.write("../tools/first/say", "#!/bin/sh\necho three\n", 0755);
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "three\n");
  ws.shell("rm ../tools/*/say");
  CHECK_MENTIONS(ws.run({"//:a"}, 1).err, "say: command not found");
}

}  // namespace
}  // namespace mlbuild::test
