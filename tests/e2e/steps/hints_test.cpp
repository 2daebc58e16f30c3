#include "e2e/every_sandbox.h"

// Each test does what the hint says, and the step must then work.
namespace mlbuild::test {
namespace {

/// The hints of //:a, which must fail.
std::string hints_for(const TestWorkspace& ws, const std::string& command, const std::string& more = "") {
  ws.write("BUILD.toml", step("a", command, more));
  return ws.build({"//:a"}, 1)["//:a"].hints;
}

/// The TOML lines that a hint asks for.
std::string lines_in(const std::string& hints) {
  INFO(hints);
  REQUIRE(contains(hints, "//:a: "));
  const std::string rest = hints.substr(hints.find("//:a: ") + 6);
  return replace_all(rest.substr(0, std::min(rest.find(", and "), rest.find('\n'))), " and ", "\n");
}

std::string said_by(const TestWorkspace& ws, const std::string& command, const std::string& more = "") {
  ws.write("BUILD.toml", step("a", command, more));
  CHECK(ws.build({"//:a"})["//:a"].warnings == "");
  return ws.output("a/out");
}

std::string output_after_hint(const TestWorkspace& ws, const std::string& command) {
  return said_by(ws, command, lines_in(hints_for(ws, command)));
}

TEST_IN_EVERY_SANDBOX(undeclared_source, "the hint for an undeclared file or package mends the step") {
  ws.need_program("python3");
  ws.write("conf/a b.yaml", "1\n");
  ws.write("layers/__init__.py", "from .sizes import N\n");
  ws.write("layers/sizes.py", "N = 3\n");
  CHECK(output_after_hint(ws, "cat 'conf/a b.yaml' > $OUT") == "1\n");
  CHECK(output_after_hint(ws, "python3 -c 'import layers; print(layers.N)' > $OUT") == "3\n");
}

TEST_IN_EVERY_SANDBOX(unseen_by_success,
                      "a step that would go on without a hidden file fails, and names it") {
  ws.write("local.cfg", "tuned\n");
  CHECK(output_after_hint(ws, "{ cat absent.cfg local.cfg 2>/dev/null || true; } > $OUT") == "tuned\n");
}

TEST_IN_EVERY_SANDBOX(hidden_file, "the hint for a file at an absolute path mends the step") {
  for (const std::string& path : {ws.write("inside", "1\n"), ws.write("../home/outside", "1\n")}) {
    CHECK(said_by(ws, "cat ${{inputs.name}} > $OUT", lines_in(hints_for(ws, "cat " + path))) == "1\n");
  }
}

TEST_CASE("the hint for a program that is installed outside PATH mends the step") {
  TestWorkspace ws;
  const std::string greeting = ws.write("../tools/share/greeting", "hello\n");
  const std::string program = ws.write("../tools/bin/greet", "#!/bin/sh\ncat " + greeting + "\n", 0755);
  ws.write("BUILD.toml", step("a", program + " > $OUT"));
  const std::string hints = ws.build({}, 1)["//:a"].hints;
  CHECK_MENTIONS(hints, "put " + ws.path("../tools/bin") + " on your PATH");
  CHECK_OMITS(hints, "inputs =");
  ws.put_first_on_path("../tools/bin");
  ws.build();
  CHECK(ws.output("a/out") == "hello\n");
}

TEST_CASE("the hint for a dropped PYTHONPATH mends the step") {
  TestWorkspace ws;
  ws.need_program("python3");
  ws.write("src/own/__init__.py", "N = 3\n");
  ws.launch.env["PYTHONPATH"] = ws.path("src");
  CHECK(output_after_hint(ws, "python3 -c 'import own; print(own.N)' > $OUT") == "3\n");
}

TEST_IN_EVERY_SANDBOX(library_path, "the hint for a dropped LD_LIBRARY_PATH mends the step") {
  ws.need_program("python3");
  for (const std::string folder : {"../vendor/lib", "inside"}) {
    ws.shell("mkdir -p " + folder +
             "; cp $(ldd /bin/ls | grep -o '/[^ ]*libselinux[^ ]*' || ls /lib*/*/libm.so.6) " + folder +
             "/libown.so.1");
    ws.launch.env["LD_LIBRARY_PATH"] = ws.path(folder);
    CHECK(output_after_hint(
              ws, "python3 -c 'import ctypes; ctypes.CDLL(\"libown.so.1\"); print(1)' > $OUT") == "1\n");
  }
}

TEST_CASE("a Git LFS pointer is named when a step fails") {
  const TestWorkspace ws;
  ws.write("data/table.gz",
           "version https://git-lfs.github.com/spec/v1\noid sha256:" + std::string(64, 'a') + "\nsize 22\n");
  const std::string command = "gzip -dc ${{inputs.x}}/table.gz > $OUT";
  CHECK_MENTIONS(hints_for(ws, command, "inputs.x = 'data'"), "data/table.gz is a Git LFS pointer");
  ws.shell("echo 1 | gzip > data/table.gz");
  CHECK(said_by(ws, command, "inputs.x = 'data'") == "1\n");
}

TEST_CASE("the hints for a write to a source or an input mend the step") {
  const TestWorkspace ws;
  need_namespaces(ws);
  ws.write("data/file", "1\n");
  CHECK_MENTIONS(hints_for(ws, "echo 2 >> ${{inputs.x}}/file", "inputs.x = 'data'"),
                 "`cp -r ${{inputs.x}} copy`");
  CHECK(said_by(ws, "cp -r ${{inputs.x}} copy; echo 2 >> copy/file; mv copy/file $OUT",
                "inputs.x = 'data'") == "1\n2\n");
  ws.write("out", "from a run by hand\n");
  CHECK_MENTIONS(hints_for(ws, "echo 1 > out", "srcs = ['o*', 'data']"), "\"!out\"");
  CHECK(said_by(ws, "echo 1 > out", "srcs = ['o*', 'data', '!out']") == "1\n");
}

TEST_CASE("the hint for a folder that only the workspace has mends the step") {
  const TestWorkspace ws;
  ws.write("models/.gitkeep", "");
  const std::string table = "[a]\noutputs.model = 'models/m.pt'\ncommand = '";
  ws.write("BUILD.toml", table + "echo 1 > models/m.pt'");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].hints, "`mkdir -p models;`");
  ws.write("BUILD.toml", table + "mkdir -p models; echo 1 > models/m.pt'");
  ws.build();
  CHECK(ws.output("a/models/m.pt") == "1\n");
}

TEST_CASE("the hints for Windows line ends and for $PATH in env mend the step") {
  const TestWorkspace ws;
  ws.write("crlf.sh", "true\r\n\r\necho 1\r\n");
  CHECK_MENTIONS(hints_for(ws, "bash -e crlf.sh > $OUT", "srcs = ['crlf.sh']"), "Windows line ends");
  ws.shell("sed -i 's/\\r$//' crlf.sh");
  CHECK(said_by(ws, "bash -e crlf.sh > $OUT", "srcs = ['crlf.sh']") == "1\n");
  ws.write("crlf.sh", "#!/bin/sh\r\necho 1\r\n", 0755);
  CHECK_MENTIONS(hints_for(ws, "./crlf.sh", "srcs = ['crlf.sh']"), "crlf.sh has Windows line ends");
  CHECK_MENTIONS(hints_for(ws, "seq 1 > $OUT", "env.PATH = 'bin:$PATH'"), "in the command");
  CHECK(said_by(ws, "PATH=bin:$PATH; seq 1 > $OUT") == "1\n");
}

TEST_CASE("a secret that is not set is named") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "false", "secrets = ['NEVER_SET']"));
  CHECK_MENTIONS(ws.build({}, 1).err, "NEVER_SET, which is not set");
}

}  // namespace
}  // namespace mlbuild::test
