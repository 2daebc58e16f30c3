#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// Declares `text` in the package p beside a sound target, and expects the build to be refused at `place`
/// before anything runs. Returns what was said, without the quoted line of the file.
std::string refusal(const std::string& text, const std::string& place) {
  INFO(text.substr(0, 400));
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("sound", ": > $OUT"));
  ws.write("p/BUILD.toml", text);
  ws.write("p/there.txt", "");
  const Outcome outcome = ws.run({"//..."}, 2);
  CHECK(outcome.out.empty());
  CHECK_OMITS(outcome.err, start_mark("sound"));
  CHECK_MENTIONS(outcome.err.substr(0, outcome.err.find(' ')), "p/BUILD.toml:" + place);
  std::string said;
  for (const std::string_view line : split(outcome.err, '\n')) {
    said += contains(line, " | ") ? "" : std::string(line) + "\n";
  }
  return said;
}

/// The same for one wrong line, the fourth of a target.
std::string line_refusal(const std::string& line) {
  return refusal(step("a", ": > $OUT", line), "4:");
}

std::string outputs_refusal(const std::string& outputs) {
  return refusal("[a]\ncommand = 'true'\noutputs = { " + outputs + " }\n", "3:");
}

std::string repeated(const std::string& text, size_t times) {
  std::string all;
  for (size_t i = 0; i < times; ++i) {
    all += text;
  }
  return all;
}

/// Targets t0 to t99999, each of which reads the one before. The first reads `first_input`.
std::string long_chain(const std::string& first_input) {
  std::string text;
  for (int i = 0; i < 100'000; ++i) {
    const std::string input = i == 0 ? first_input : ":t" + std::to_string(i - 1);
    text += "[t" + std::to_string(i) + "]\ncommand = 'true'\noutputs.o = 'o'\ninputs.x = '" + input + "'\n";
  }
  return text;
}

TEST_CASE("an error shows its file, line and column, the line with a caret, and a spelling hint") {
  const TestWorkspace ws;
  ws.write("models/BUILD.toml", "[a]\ncommand = 'true'\noutputs.o = 'o'\n  tiemout = '1h'\n");
  const std::string said = ws.run({"//models:a"}, 2).err;
  const std::vector<std::string_view> lines = split(said, '\n');
  INFO(said);
  REQUIRE(lines.size() == 4);
  CHECK(lines[0].starts_with("models/BUILD.toml:4:3: error: "));
  CHECK(lines[1].ends_with("4 |   tiemout = '1h'"));
  CHECK(lines[2].find('^') == lines[1].find("tiemout"));
  CHECK_MENTIONS(lines[3], "did you mean \"timeout\"?");
}

TEST_CASE("a value of the wrong type or form is refused at its line") {
  CHECK_MENTIONS(line_refusal("srcs = 'there.txt'"), "array");
  CHECK_MENTIONS(line_refusal("inputs = ['there.txt']"), "table");
  CHECK_MENTIONS(line_refusal("network = 'yes'"), "network");
  CHECK_MENTIONS(line_refusal("retries = -1"), "retries");
  CHECK_MENTIONS(line_refusal("timeout = 'soon'"), "timeout");
  CHECK_MENTIONS(line_refusal("resources = { cpus = 0 }"), "cpus");
  CHECK_MENTIONS(line_refusal("resources = { memory = 'much' }"), "memory");
  CHECK_MENTIONS(line_refusal("resources = { gpu = 1 }"), "\"gpus\"");
  CHECK_MENTIONS(line_refusal("expect = { accuracy = 'high' }"), "accuracy");
  CHECK_MENTIONS(line_refusal("scrape = { loss = '(unclosed' }"), "loss");
  CHECK_MENTIONS(line_refusal("scrape = { loss = 'no group' }"), "group");
  CHECK_MENTIONS(line_refusal("matrix = { seed = [] }"), "seed");
  CHECK_MENTIONS(line_refusal("checkpoint = { grows = 'epochs' }"), "epochs");
  CHECK_MENTIONS(line_refusal("caches = ['../up']"), "cache");
  CHECK_MENTIONS(line_refusal("env = { 'A=B' = 'c' }"), "A=B");
}

TEST_CASE("a name that leads nowhere is refused, with the nearest that does") {
  CHECK_MENTIONS(line_refusal("inputs = { x = '//:suond' }"), "sound");
  CHECK_MENTIONS(line_refusal("inputs = { x = '//:sound#otu' }"), "\"out\"");
  CHECK_MENTIONS(line_refusal("inputs = { x = '//nowhere:a' }"), "nowhere");
  CHECK_MENTIONS(line_refusal("inputs = { x = 'absent.txt' }"), "absent.txt");
  CHECK_MENTIONS(line_refusal("srcs = ['absent.txt']"), "absent.txt");
  CHECK_MENTIONS(line_refusal("srcs = ['*.py']"), "*.py");
  CHECK_MENTIONS(refusal("[a]\nrule = 'fecth'\n", "2:"), "\"fetch\"");
  CHECK_MENTIONS(refusal(step("a", "echo ${{params.epoch}}", "params.epochs = 1"), "3:"), "epochs");
}

TEST_CASE("a target needs a command and a name that a label can hold") {
  CHECK_MENTIONS(refusal("[a]\noutputs.o = 'o'\n", "1:"), "command");
  CHECK_MENTIONS(refusal(step("all", "true"), "1:"), "all");
  CHECK_MENTIONS(refusal("['two words']\ncommand = 'true'\n", "1:"), "two words");
  CHECK_MENTIONS(refusal("stray = 1\n", "1:"), "stray");
}

TEST_CASE("a placeholder is refused where bash would evaluate its value") {
  for (const char* command :
       {"echo $(( ${{params.v}} + 1 ))", "(( ${{params.v}} > 1 ))", "echo $[ ${{params.v}} ]",
        "[[ ${{params.v}} -gt 1 ]]", "let x=${{params.v}}"}) {
    CHECK_MENTIONS(refusal(step("a", command, "params.v = 'text'"), "3:"), "params.v");
  }
  CHECK_MENTIONS(refusal(step("a", "cat <<'END'\n${{params.v}}\nEND", "params.v = 'END'"), "3:"), "params.v");
}

TEST_CASE("output paths may neither leave their folder nor collide") {
  CHECK_MENTIONS(outputs_refusal("o = '../up'"), "../up");
  CHECK_MENTIONS(outputs_refusal("o = 'a/../../up'"), "up");
  CHECK_MENTIONS(outputs_refusal("o = '/absolute'"), "/absolute");
  CHECK_MENTIONS(outputs_refusal("first = 'same', second = './same'"), "second");
  CHECK_MENTIONS(outputs_refusal("folder = 'd/', inner = 'd/file'"), "inner");
}

TEST_CASE("a target and a package of one name never overwrite each other's outputs") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("p", "echo target > $OUT"));
  ws.write("p/BUILD.toml", step("out", "echo package > $OUT"));
  CHECK_MENTIONS(ws.run({"//..."}, 2).err, "BUILD.toml:");
}

TEST_CASE("a cycle is refused, with its members") {
  const std::string said =
      refusal(step("egg", "true", "inputs.x = ':hen'") + step("hen", "true", "inputs.x = ':egg'"), "");
  for (const char* word : {"cycle", "//p:egg", "//p:hen"}) {
    CHECK_MENTIONS(said, word);
  }
  CHECK_MENTIONS(refusal(step("a", "true", "inputs.x = ':a'"), ""), "cycle");
}

TEST_CASE("an inline table spread over lines gets the hint to write a table of its own") {
  CHECK_MENTIONS(refusal("[train]\nparams = {\n  lr = 0.1,\n}\n", "2:"), "[train.params]");
}

TEST_CASE("malformed TOML is refused at its place") {
  CHECK_MENTIONS(refusal("[a]\ncommand = 'unclosed\n", "2:"), "error");
  CHECK_MENTIONS(refusal("[a]\ncommand = 'true'\n[a]\n", "3:"), "error");
  CHECK_MENTIONS(refusal("[a]\ncommand = 'caf\xE9'\n", ""), "UTF-8");
}

TEST_CASE("a wrong call exits with 2 and says what is wrong") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("train", ": > $OUT", "params.epochs = 1"));
  CHECK_MENTIONS(ws.run({"//:trian"}, 2).err, "train");
  CHECK_MENTIONS(ws.run({"//absent/..."}, 2).err, "absent");
  CHECK_MENTIONS(ws.run({"//:train", "--no-such-flag"}, 2).err, "--no-such-flag");
  CHECK_MENTIONS(ws.run({"//:train", "-j", "0"}, 2).err, "-j");
  CHECK_MENTIONS(ws.run({"//:train", "--set", "//:train.epoch=2"}, 2).err, "\"epochs\"");
  CHECK_MENTIONS(ws.run({"//:train", "--set", "//:trian.epochs=2"}, 2).err, "trian");
  CHECK_MENTIONS(ws.run({"//:train", "--set", "epochs"}, 2).err, "--set");
  CHECK_MENTIONS(ws.run({"lineag"}, 2).err, "lineage");
  CHECK_MENTIONS(ws.run({"gc", "--max-size", "plenty"}, 2).err, "plenty");
  CHECK_FALSE(ws.exists("mlbuild-out/train"));
}

TEST_CASE("outside a workspace the error says how to start one") {
  const TestWorkspace ws;
  ws.remove("workspace.toml");
  CHECK_MENTIONS(ws.run({"//..."}, 2).err, "mlbuild init");
}

TEST_CASE("a refused build still answers with one JSON document when asked to") {
  const TestWorkspace ws;
  CHECK(json_at(ws.run({"//:absent", "--json"}, 2).out, "/ok") == "false");
}

TEST_CASE("a build file past the limit of size is refused without being read") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", "[");
  const long usual = ws.run({"//..."}, 2).peak_megabytes;
  ws.shell("truncate -s 400M BUILD.toml");
  const Outcome outcome = ws.run({"//..."}, 2);
  CHECK_MENTIONS(outcome.err.substr(0, 4000), "limit");
  CHECK(outcome.peak_megabytes - usual < 100);
}

TEST_CASE("nesting past the limit is refused and does not overflow the stack") {
  const size_t depth = 200'000;
  CHECK_MENTIONS(line_refusal("params.v = " + repeated("[", depth) + repeated("]", depth)), "nest");
  CHECK_MENTIONS(line_refusal("params" + repeated(".a", depth) + " = 1"), "nest");

  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", repeated("\"$(", depth) + "${{outputs.out}}"));
  CHECK(ws.run({"//:a", "-n"}, TestWorkspace::kAnyStatus).err.size() < 100'000);
}

TEST_CASE("a matrix past the limit of targets is refused") {
  std::string matrix;
  for (char name = 'a'; name <= 'z'; ++name) {
    matrix += std::string(1, name) + " = [0, 1, 2, 3, 4, 5, 6, 7], ";
  }
  CHECK_MENTIONS(line_refusal("matrix = { " + matrix + "last = [0] }"), "limit");
}

TEST_CASE("a chain of 100000 targets does not overflow the stack") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", long_chain("workspace.toml"));
  const std::string report = ws.run({"//:t99999", "-n", "--json"}).out;
  CHECK(occurrences(report, "\"stale\"") == 100'000);
}

TEST_CASE("a cycle of 100000 targets is refused in a few lines") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", long_chain(":t99999"));
  const std::string said = ws.run({"//:t0", "-n"}, 2).err;
  CHECK(said.size() < 4000);
  CHECK_MENTIONS(said.substr(0, 4000), "cycle");
}

TEST_CASE("a loop of symlinks among the sources is an error and not a hang") {
  const TestWorkspace ws;
  ws.shell("mkdir loop; ln -s . loop/self");
  ws.write("BUILD.toml", step("a", ": > $OUT", "inputs.x = 'loop'"));
  const Outcome outcome = ws.run({"//:a"}, TestWorkspace::kAnyStatus);
  CHECK(outcome.status != 0);
  CHECK_MENTIONS(outcome.err, "self");
}

TEST_CASE("a pipe in a folder input is neither read nor shown to the step") {
  const TestWorkspace ws;
  ws.shell("mkdir data; head -c 2M /dev/zero > data/file; mkfifo data/pipe");
  ws.write("BUILD.toml", step("a", "ls ${{inputs.x}} > $OUT", "inputs.x = 'data'"));
  ws.build();
  CHECK(ws.output("a/out") == "file\n");
}

}  // namespace
}  // namespace mlbuild::test
