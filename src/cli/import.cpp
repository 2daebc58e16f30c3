#include <fmt/format.h>

#include "base/path.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "import/formats.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

using Files = std::map<std::string, std::string>;

/// Writes all of them or none.
Strings create_files(const std::string& folder, const Files& files) {
  for (const auto& [name, text] : files) {
    if (const std::string path = join_path(folder, name); link_status_of(path).exists()) {
      throw failure(printable(path) + " exists already; nothing was written",
                    "move it away, or add --print and merge the two by hand");
    }
  }
  Strings created;
  try {
    for (const auto& [name, text] : files) {
      const std::string path = join_path(folder, name);
      const Descriptor file = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
      created.push_back(path);
      write_all(file, text, path);
    }
  } catch (const Error&) {
    std::ranges::for_each(created, remove_tree);
    throw;
  }
  return created;
}

Json answer(const import::Draft& draft, const Files& files, const Strings& created) {
  Json json{{"ok", true},     {"format", draft.format},   {"created", created},
            {"files", files}, {"targets", Json::array()}, {"notes", Json::array()}};
  for (const import::DraftTarget& target : draft.targets) {
    json["targets"].push_back(target.name);
  }
  for (const import::Note& note : draft.notes) {
    json["notes"].push_back({{"place", note.place()}, {"text", note.text}});
  }
  return json;
}

bool is_in_workspace(std::string folder) {
  while (!status_of(folder + "/workspace.toml").exists()) {
    if (folder.size() <= 1) {
      return false;
    }
    folder = std::string(parent_path(folder));
  }
  return true;
}

void print_summary(const import::Draft& draft, const std::string& folder, const Strings& created) {
  fmt::print("created {}: {} from {}\n", printable(join(created, " and ")),
             counted(draft.targets.size(), "target"), draft.format);
  if (!draft.notes.empty()) {
    fmt::print("not carried over, or to check:\n");
  }
  for (const import::Note& note : draft.notes) {
    fmt::print("  {}: {}\n", printable(note.place()), printable(note.text));
  }
  fmt::print("next: {}{}mlbuild :all\n",
             is_in_workspace(absolute_path(folder)) ? "" : "mlbuild init at the top of the project, then ",
             folder.empty() ? "" : "cd " + printable(shell_word(folder)) + " && ");
}

int import_command_line(const Arguments& arguments) {
  const std::string path = normal_path(arguments.operands[0]);
  const std::string folder(parent_path(path));
  const std::string name(file_name(path));
  const std::string top = Workspace::find_top();
  const import::Draft draft =
      import::import_file({absolute_path(folder), top.empty() ? current_folder() : top}, name);
  const std::string toml = draft.toml(name);
  Files files = draft.files;
  files["BUILD.toml"] = toml;

  const bool only_print = arguments.has("--print");
  const Strings created = only_print ? Strings() : create_files(folder, files);
  if (arguments.json()) {
    print_json(answer(draft, files, created));
  } else if (only_print) {
    fmt::print("{}", toml);
    for (const auto& [other, text] : draft.files) {
      fmt::print("\n# This also needs {}:\n#   {}\n", other, replace_all(trim(text), "\n", "\n#   "));
    }
  } else {
    print_summary(draft, folder, created);
  }
  return 0;
}

}  // namespace

CommandSpec import_command() {
  return {"import",
          "Write a BUILD.toml from a DVC, Azure ML or AI Platform file",
          "FILE",
          1,
          1,
          {{"--print", "", "Print the BUILD.toml, and write nothing"}},
          {"mlbuild import dvc.yaml", "mlbuild import jobs/pipeline.yml --print"},
          import_command_line};
}

}  // namespace mlbuild::cli
