#include <algorithm>
#include <regex>

#include "cli/screen.h"
#include "os/fs/files.h"
#include "os/machine.h"
#include "support/locations.h"

// Runs the `console` blocks of a page in one shell, and looks for the output that the page shows.
namespace mlbuild::test {
namespace {

constexpr std::string_view kSeparator = "<next command>";

struct Example {
  std::string command;
  Strings shown;  ///< Lines of its output. Others may stand between them, and "..." ends one early.
};

bool has_open_quote(const std::string& command) {
  return std::ranges::count(command, '"') % 2 == 1;
}

std::vector<Example> examples_in(const std::string& text) {
  std::vector<Example> examples;
  std::string_view block;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with("```")) {
      block = block.empty() ? line : "";
      INFO("a block of another kind would not be run");
      REQUIRE((block.empty() || block == "```console" || block == "```toml"));
    } else if (block != "```console") {
      continue;
    } else if (!examples.empty() && has_open_quote(examples.back().command)) {
      examples.back().command.append("\n").append(line);
    } else if (line.starts_with("$ ")) {
      examples.push_back({std::string(line.substr(2)), {}});
    } else {
      examples.at(examples.size() - 1).shown.emplace_back(line.substr(0, line.find("...")));
    }
  }
  return examples;
}

/// Without what differs between machines and runs: layout, times, digests and who ran it.
std::string comparable(const std::string& text) {
  static const std::regex varying(
      R"(\d{4}-\d\d-\d\dT\S+|\b[0-9a-f]{12}\b|\b(\d+m ?)?[\d.]+s\b(\s+\S+@\S+)?)");
  static const std::regex spaces(R"(\s+)");
  return std::string(trim(std::regex_replace(std::regex_replace(text, varying, "*"), spaces, " ")));
}

void check_output(const Example& example, const std::string& printed) {
  INFO("$ " << example.command << "\n" << printed);
  CHECK(overlong_lines(printed) == "");
  std::string rest = comparable(printed);
  for (const std::string& line : example.shown) {
    const std::string wanted = comparable(line);
    CHECK_MENTIONS(rest, wanted);
    rest.erase(0, contains(rest, wanted) ? rest.find(wanted) + wanted.size() : 0);
  }
}

/// The workspace stands for the clone, with the program under test in place of the launcher.
void follow(TestWorkspace& ws, const std::string& text) {
  ws.need_program("python3");
  ws.shell("ln -s " + shell_word(mlbuild_program()) + " mlbuild");
  const std::vector<Example> examples = examples_in(text);
  REQUIRE(examples.size() > 3);
  std::string script;
  for (const Example& example : examples) {
    script += "{ " + example.command + "\n} || exit\necho '" + std::string(kSeparator) + "'\n";
  }
  std::string screen = on_screen(ws, script);
  for (const Example& example : examples) {
    const size_t end = screen.find(kSeparator);
    check_output(example, screen.substr(0, end));
    screen.erase(0, end + kSeparator.size());
  }
}

std::string page(const std::string& name) {
  return read_file(source_folder() + "/docs/" + name);
}

/// From here on, the page needs the trainer and data.
constexpr std::string_view kTrainingHeading = "## Train with the built-in rules";

TEST_CASE("the commands of getting-started.md work as written, up to training") {
  TestWorkspace ws;
  const std::string text = page("getting-started.md");
  follow(ws, text.substr(0, text.find(kTrainingHeading)));
}

TEST_CASE("the commands of getting-started.md that train work as written") {
  TestWorkspace ws;
  if (json_at(ws.run({"doctor", "--json"}).out, "/trainer/libtorch").empty()) {
    SKIP("the trainer is not built");
  }
  if (!contains(environment_variable("MLBUILD_MIRRORS").value_or(""), "fashion-mnist")) {
    SKIP("MLBUILD_MIRRORS has no fashion-mnist folder");
  }
  const std::string text = page("getting-started.md");
  follow(ws, text.substr(text.find(kTrainingHeading)));
}

TEST_CASE("the commands of lineage.md work as written") {
  TestWorkspace ws;
  ws.need_program("sqlite3");
  follow(ws, page("lineage.md"));
}

TEST_CASE("the commands of registry.md work as written") {
  TestWorkspace ws;
  follow(ws, page("registry.md"));
}

TEST_CASE("the commands of team.md work as written") {
  TestWorkspace ws;
  follow(ws, page("team.md"));
}

TEST_CASE("the commands of audit.md work as written") {
  TestWorkspace ws;
  ws.need_program("openssl");
  follow(ws, page("audit.md"));
}

}  // namespace
}  // namespace mlbuild::test
