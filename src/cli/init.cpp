#include <fmt/format.h>

#include "base/path.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "os/files.h"

namespace mlbuild::cli {
namespace {

constexpr std::string_view kWorkspaceText =
    "# This file marks the top of an mlbuild workspace. It may be empty.\n";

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

int init(const Arguments& arguments) {
  const std::string folder = arguments.operands.empty() ? "" : arguments.operands[0];
  make_folders(absolute_path(folder));
  Strings created;
  const auto create = [&](std::string_view name, std::string_view text) {
    const std::string path = join_path(folder, name);
    if (!link_status_of(path).exists()) {
      write_all(open_file(path, O_WRONLY | O_CREAT | O_EXCL), text, path);
      created.push_back(path);
    }
  };
  create("workspace.toml", kWorkspaceText);
  if (!created.empty()) {
    create("BUILD.toml", kBuildText);
  }

  if (arguments.json()) {
    print_json({{"ok", true}, {"created", created}});
  } else if (created.empty()) {
    fmt::print("this is a workspace already; nothing was changed\n");
  } else {
    fmt::print("created {}\nnext: {}mlbuild //...\n", printable(join(created, " and ")),
               folder.empty() ? "" : "cd " + shell_word(folder) + " && ");
  }
  return 0;
}

}  // namespace

CommandSpec init_command() {
  return {"init", "Start a workspace, with a small example", "[FOLDER]", 0, 1, {}, {"mlbuild init"}, init};
}

}  // namespace mlbuild::cli
