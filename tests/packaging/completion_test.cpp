#include "base/path.h"
#include "support/locations.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// An interactive shell on a terminal, with the completion loaded as an installation would have it.
class Shell {
 public:
  Shell(TestWorkspace& ws, const std::string& name) : process_(start(ws, name)) {
    process_.wait_for("ready>");
  }

  /// Types a line that has tabs in it, and gives the arguments that it came to.
  std::string complete(const std::string& keys) {
    const std::string mark = "line" + std::to_string(++lines_) + "[";
    process_.type(keys + "\001show " + std::to_string(lines_) + " \r");
    process_.wait_for("]" + mark);
    process_.wait_for("ready" + std::to_string(lines_) + ">");
    const std::string screen = process_.err();
    const size_t begin = screen.find(mark) + mark.size();
    return screen.substr(begin, screen.find("]" + mark) - begin);
  }

 private:
  static Process start(TestWorkspace& ws, const std::string& name) {
    ws.need_program(name);
    ws.write("BUILD.toml", step("local", "true"));
    ws.write("models/BUILD.toml",
             step("train", "true", "matrix = { seed = [1, 2] }") + step("score", "true"));
    ws.write("pipeline.yaml", "");
    const std::string show =
        R"(show() { n=$1; shift 2; echo "line$n[$*]line$n["; PS1="ready$n>"; }; PS1='ready>')";
    ws.write("../home/_mlbuild", ws.run({"completion", name}).out);
    ws.write("../home/.bashrc", "source ~/_mlbuild\n" + show);
    ws.write("../home/.zshrc",
             "fpath+=(~); autoload compinit; compinit -u; bindkey -e\n" + replace_all(show, "$n[", "${n}["));
    Launch launch = ws.launch;
    launch.folder = ws.top;
    launch.on_terminal = true;
    launch.env["HOME"] = ws.path("../home");
    launch.env["TERM"] = "xterm";
    launch.env["PATH"].insert(0, std::string(parent_path(mlbuild_program())) + ":");
    return {{name, "-i"}, launch};
  }

  Process process_;
  int lines_ = 0;
};

void check_completion(const std::string& name) {
  TestWorkspace ws;
  Shell shell(ws, name);
  CHECK(shell.complete("mlbuild linea\t--down\t") == "lineage --downstream");
  CHECK(shell.complete("mlbuild //models:t\t--keep-g\t") == "//models:train --keep-going");
  CHECK(shell.complete("mlbuild build //m\ts\t") == "build //models:score");
  CHECK(shell.complete("mlbuild why :l\t--js\t") == "why :local --json");
  CHECK(shell.complete("mlbuild import pipe\t") == "import pipeline.yaml");
  CHECK(shell.complete("mlbuild report -o pipe\t") == "report -o pipeline.yaml");
  CHECK(shell.complete("mlbuild completion z\t") == "completion zsh");
  CHECK(shell.complete("mlbuild model reg\t:l\t--exa\t") == "model register :local --exact");
  CHECK(shell.complete("mlbuild model export --fo\t") == "model export --format");
  CHECK(shell.complete("mlbuild model get --fo\t") == "model get --fo");
  CHECK(shell.complete("mlbuild data a\tpipe\t") == "data add pipeline.yaml");
  CHECK(shell.complete("mlbuild hel\tmod\tal\t") == "help model alias");
}

}  // namespace

TEST_CASE("bash completes commands, options, labels and files") {
  check_completion("bash");
}

TEST_CASE("zsh completes commands, options, labels and files") {
  check_completion("zsh");
}

TEST_CASE("completion names the shells that it knows") {
  CHECK_MENTIONS(TestWorkspace().run({"completion", "fish"}, 2).err, "bash");
}

TEST_CASE("the man page has every command and option of the help, and formats without a warning") {
  const TestWorkspace ws;
  ws.need_program("man");
  ws.write("mlbuild.1", ws.run({"manual"}).out);
  const std::string page = ws.shell("MANWIDTH=200 man --warnings -l mlbuild.1 2> warnings");
  CHECK(ws.read("warnings").empty());

  const std::string help = ws.run({"--help"}).out;
  const size_t start = help.find("Build:\n");
  const std::string list = help.substr(start, help.find("Examples:") - start);
  std::vector<std::string_view> lines = split(list, '\n');
  CHECK(std::erase_if(lines, [](std::string_view line) { return line.ends_with(':'); }) > 3);
  REQUIRE(lines.size() > 10);
  for (const std::string_view row : lines) {
    const std::string command(split(row, ' ')[0]);
    CHECK_MENTIONS(page, "mlbuild " + command);
    const std::string usage = ws.run({command, "--help"}).out;
    for (const std::string_view line : split(usage, '\n')) {
      if (line.starts_with("  --")) {
        CHECK_MENTIONS(page, split(line, ' ')[0]);
      }
    }
  }
}

}  // namespace mlbuild::test
