#include <fmt/format.h>

#include "base/embedded_file.h"
#include "base/error.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "os/fs/files.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// Each is the BUILD.toml of the package that it is named after.
extern const EmbeddedFiles fashion_example_files;
extern const EmbeddedFiles first_example_files;

namespace cli {
namespace {

constexpr std::string_view kBuildText = R"(# Each table is a target. Try:
#   mlbuild //:count
#   mlbuild //:count --set //:hello.name=everyone

[hello]
params = { name = "world" }
outputs = { text = "hello.txt" }
command = "echo Hello, ${{params.name}}! > ${{outputs.text}}"

[count]
inputs = { text = ":hello" }
outputs = { size = "size.txt" }
command = """
wc -c < ${{inputs.text}} > ${{outputs.size}}
echo "{\\"bytes\\": $(cat ${{outputs.size}})}" >> "$MLBUILD_METRICS"
"""
)";

using Files = std::vector<std::pair<std::string, std::string_view>>;

/// An example is written whole or not at all, so it may not meet a different file of the same name.
Files example_files(const std::string& name, const std::string& folder) {
  const bool is_first = name == "first";
  if (!is_first && name != "fashion") {
    throw usage_error("there is no example " + quote(name), choice_hint(name, {"first", "fashion"}));
  }
  Files files;
  for (const EmbeddedFile& file : is_first ? first_example_files : fashion_example_files) {
    const std::string place =
        is_first ? std::string(file.name) : join_path(file.name.substr(0, file.name.find('.')), "BUILD.toml");
    const std::string path = join_path(folder, place);
    if (link_status_of(path).exists() && try_read_file(path) != file.text) {
      throw failure(printable(path) + " exists already; nothing was written",
                    "name a new folder: mlbuild init --example " + name + " FOLDER");
    }
    files.emplace_back(place, file.text);
  }
  return files;
}

int init(const Arguments& arguments) {
  const std::string folder = arguments.operands.empty() ? "" : arguments.operands[0];
  const std::optional<std::string> example = arguments.value("--example");
  Files files = example ? example_files(*example, folder) : Files();
  if (!example && !link_status_of(join_path(folder, "workspace.toml")).exists()) {
    files.emplace_back("BUILD.toml", kBuildText);
  }
  // That one is a project as it is before `mlbuild add`.
  if (example != "first") {
    files.emplace(files.begin(), "workspace.toml", kNewWorkspaceText);
  }

  Strings created;
  for (const auto& [name, text] : files) {
    const std::string path = join_path(folder, name);
    if (!link_status_of(path).exists()) {
      make_folders(std::string(parent_path(absolute_path(path))));
      write_all(open_file(path, O_WRONLY | O_CREAT | O_EXCL), text, path);
      created.push_back(path);
    }
  }

  if (arguments.json()) {
    print_json({{"ok", true}, {"created", created}});
  } else if (created.empty()) {
    print_wrapped("this is a workspace already; nothing was changed");
  } else {
    print_wrapped(fmt::format("created {}\nnext: {}mlbuild {}",
                              printable(join(created, created.size() > 2 ? ", " : " and ")),
                              folder.empty() ? "" : "cd " + shell_word(folder) + "\nthen: ",
                              !example             ? "//..."
                              : example == "first" ? "add train -- python3 train.py"
                                                   : "//models:fashion_test"));
  }
  return 0;
}

}  // namespace

CommandSpec init_command() {
  return {"init",
          "Start a workspace, with a small example",
          "[FOLDER]",
          {{"--example", "NAME",
            "Write this example instead: first, a Python script to add; or fashion, whose first build "
            "downloads Fashion-MNIST (30 MB) and trains on it"}},
          {"mlbuild init", "mlbuild init --example fashion"},
          init};
}

}  // namespace cli
}  // namespace mlbuild
