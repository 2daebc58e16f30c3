#include <fmt/format.h>

#include <random>

#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// A target with a matrix of 100,000 members.
std::string largest_matrix(const std::string& name) {
  Strings axes;
  for (const char axis : std::string_view("abcde")) {
    axes.push_back(fmt::format("{} = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]", axis));
  }
  return step(name, ": > $OUT", "matrix = { " + join(axes, ", ") + " }");
}

TEST_CASE("a JUnit report is XML whatever a step prints") {
  const TestWorkspace ws;
  ws.need_program("python3");
  std::mt19937 random(1);
  std::string log;
  for (int count = 0; count < 8000; ++count) {
    log += static_cast<char>(random());
  }
  // A surrogate, two overlong forms, a code past U+10FFFF, and what only XML forbids.
  ws.write("log", log + "\n\xED\xA0\x80 \xE0\x80\x80 \xF0\x80\x80\x80 \xF4\x90\x80\x80 \xEF\xBF\xBF ]]> é🙂");
  ws.write("BUILD.toml", step("a", "cat log; exit 1", "srcs = ['log']"));
  ws.run({"//:a", "--junit", "junit.xml"}, 1);
  ws.write("read.py", R"(import sys, xml.etree.ElementTree as tree
sys.stdout.buffer.write(tree.parse("junit.xml").find(".//failure").text.encode()))");
  CHECK_MENTIONS(ws.shell("python3 read.py"),
                 R"(\xed\xa0\x80 \xe0\x80\x80 \xf0\x80\x80\x80 \xf4\x90\x80\x80 ? ]]> é🙂)");
}

TEST_CASE("too many targets are refused before they are made, in one package or in many") {
  for (const bool in_one_package : {true, false}) {
    const TestWorkspace ws;
    std::string all;
    for (int number = 10; number < 30; ++number) {
      const std::string matrix = largest_matrix(fmt::format("t{}", number));
      all += matrix;
      ws.write(in_one_package ? "BUILD.toml" : fmt::format("p{}/BUILD.toml", number),
               in_one_package ? all : matrix);
    }
    const Outcome outcome = ws.run({"-n", "//..."}, 2);
    CHECK_MENTIONS(outcome.err, ":t20, the packages of this request have more than 1000000 targets");
    CHECK(outcome.peak_megabytes < 500);
  }
}

TEST_CASE("a matrix is found among the plain targets of its package") {
  const TestWorkspace ws;
  const std::string matrix = "matrix = { n = [2, 1] }";
  ws.write("BUILD.toml", step("a", ": > $OUT", matrix) + step("b", ": > $OUT") +
                             step("c", ": > $OUT", matrix) + step("d", ": > $OUT"));
  CHECK(ws.ran({"//:b", "//:c"}) == "b c[n=1] c[n=2]");
  CHECK(ws.ran({"//:a[n=1]", "//:d"}) == "a[n=1] d");
}

TEST_CASE("import names a no-break space in YAML at its line and column") {
  const TestWorkspace ws;
  ws.write("dvc.yaml", "stages:\n  a:\n    cmd:\u00A0ls\n    deps: [x]\n");
  CHECK_MENTIONS(ws.run({"import", "dvc.yaml"}, 2).err, "dvc.yaml:3:9: error: there is a no-break space");
}

TEST_CASE("a library in the working folder is not loaded") {
  const TestWorkspace ws;
  for (const char* name : {"libc.so.6", "libm.so.6", "libstdc++.so.6"}) {
    ws.write(name, "not a library");
  }
  CHECK_MENTIONS(ws.run({"--version"}).out, "mlbuild");
}

TEST_CASE("running out of memory on a large BUILD.toml names the file") {
  const TestWorkspace ws;
  std::string text = "[a]\ncommand = 'true'\nparams.many = [";
  for (int count = 0; count < 10'000'000; ++count) {
    text += "1,";
  }
  ws.write("BUILD.toml", text + "]\n");
  const std::string said = ws.shell("ulimit -v 700000; ! " + shell_word(mlbuild_program()) + " :a 2>&1");
  CHECK_MENTIONS(said, "ran out of memory as it read BUILD.toml");
}

}  // namespace
}  // namespace mlbuild::test
