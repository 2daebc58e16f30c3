#include <algorithm>
#include <regex>
#include <set>

#include <fmt/format.h>

#include "base/path.h"
#include "cli/screen.h"
#include "os/fs/files.h"
#include "os/machine.h"
#include "support/locations.h"

// Runs the `console` blocks of a page in one shell, and looks for the output that the page shows. A block
// with title="PATH" is added to the end of that file.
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
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (line.starts_with("```") && contains(line, " title=")) {
      examples.push_back(
          {fmt::format("printf %s {} >> {}", shell_word(std::string(rest.substr(0, rest.find("```")))),
                       line.substr(line.find('=') + 1)),
           {}});
      block = line;
    } else if (line.starts_with("```")) {
      block = block.empty() ? line : "";
      INFO("a block of another kind would not be run");
      REQUIRE((block.empty() || block == "```console" || block == "```toml"));
    } else if (block != "```console" || line.empty()) {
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

void follow_guide(const std::string& name) {
  TestWorkspace ws;
  const std::string text = read_file(source_folder() + "/docs/guides/" + name + ".md");
  for (const char* program : {"sqlite3", "openssl", "curl"}) {
    if (contains(text, std::string("$ ") + program)) {
      ws.need_program(program);
    }
  }
  if (contains(text, "--example fashion") &&
      json_at(ws.run({"doctor", "--json"}).out, "/trainer/libtorch").empty()) {
    SKIP("the trainer is not built");
  }
  if (contains(text, "--example fashion") &&
      !contains(environment_variable("MLBUILD_MIRRORS").value_or(""), "fashion-mnist")) {
    SKIP("MLBUILD_MIRRORS has no fashion-mnist folder");
  }
  if (contains(text, "python_network")) {
    const std::optional<std::string> python = environment_variable("MLBUILD_TEST_PYTHON");
    if (!python) {
      SKIP("MLBUILD_TEST_PYTHON does not name a Python with PyTorch");
    }
    ws.launch.env["PATH"].insert(0, std::string(parent_path(*python)) + ":");
  }
  ws.launch.env["PYTHONPATH"] = source_folder() + "/src/python";
  ws.launch.env["PYTHONDONTWRITEBYTECODE"] = "1";
  ws.launch.env["PATH"].insert(0, ws.top + ":");
  follow(ws, text);
}

TEST_CASE("the commands of the guide first-build work as written") {
  follow_guide("first-build");
}

TEST_CASE("the commands of the guide existing-project work as written") {
  follow_guide("existing-project");
}

TEST_CASE("the commands of the guide experiments work as written") {
  follow_guide("experiments");
}

TEST_CASE("the commands of the guide data work as written") {
  follow_guide("data");
}

TEST_CASE("the commands of the guide training work as written") {
  follow_guide("training");
}

TEST_CASE("the commands of the guide lineage work as written") {
  follow_guide("lineage");
}

TEST_CASE("the commands of the guide team work as written") {
  follow_guide("team");
}

TEST_CASE("the commands of the guide releasing work as written") {
  follow_guide("releasing");
}

TEST_CASE("the commands of the guide clusters work as written") {
  follow_guide("clusters");
}

/// As GitHub names them.
std::set<std::string> anchors_in(const std::string& text) {
  static const std::regex dropped("^#+ |[^-\\w ]");
  std::set<std::string> anchors;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with('#')) {
      anchors.insert(replace_all(lowercase(std::regex_replace(std::string(line), dropped, "")), " ", "-"));
    }
  }
  return anchors;
}

TEST_CASE("every link in the manual leads to a page, and to a heading of it") {
  const TestWorkspace ws;
  const std::string pages =
      ws.shell("cd " + shell_word(source_folder()) + "; find $PWD/docs $PWD/*.md -name '*.md'");
  const std::regex link(R"(\]\(([^):#]*)#?([^):]*)\))");
  for (const std::string_view page : split(pages, '\n')) {
    const std::string text = read_file(std::string(page));
    for (std::sregex_iterator found(text.begin(), text.end(), link); found != std::sregex_iterator();
         ++found) {
      INFO(page << ": " << found->str());
      const std::string target =
          found->str(1).empty() ? std::string(page) : join_path(parent_path(page), found->str(1));
      CHECK(status_of(target).exists());
      CHECK(
          (found->str(2).empty() || anchors_in(try_read_file(target).value_or("")).contains(found->str(2))));
    }
  }
}

}  // namespace
}  // namespace mlbuild::test
