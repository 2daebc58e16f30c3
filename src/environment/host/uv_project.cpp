#include "environment/host/uv_project.h"

#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

bool pyproject_mentions(const std::string& folder, std::string_view text) {
  return contains(try_read_file(join_path(folder, "pyproject.toml")).value_or(""), text);
}

}  // namespace

std::string uv_search_start(std::string command, std::string working_folder) {
  std::ranges::replace_if(command, [](char letter) { return contains("\t\n;&|()'\"=", {&letter, 1}); }, ' ');
  const std::vector<std::string_view> words = split(command, ' ');
  bool is_in_uv = false;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    const std::string_view word = words[i];
    if (is_in_uv && (word == "python" || word == "python3" || word.ends_with(".py"))) {
      break;  // The options from here on are the script's.
    }
    is_in_uv = is_in_uv || file_name(word) == "uv";
    if (is_in_uv ? word == "--directory" || word == "--project" : word == "cd") {
      const std::string named = path_from(working_folder, words[i + 1]);
      working_folder = status_of(named).is_folder() ? named : working_folder;
    }
  }
  return working_folder;
}

std::string find_uv_project(const std::string& start, const std::string& top) {
  std::string nearest;
  for (std::string folder = start; is_within(folder, top); folder = std::string(parent_path(folder))) {
    const auto has = [&](std::string_view name) { return status_of(join_path(folder, name)).exists(); };
    // The members of a uv workspace have no lock, and use the environment of its root.
    if (!nearest.empty() && pyproject_mentions(folder, "tool.uv.workspace")) {
      return folder;
    }
    if (folder == top) {
      break;
    }
    if (nearest.empty() && has("pyproject.toml")) {
      if (has("uv.lock")) {
        return folder;
      }
      nearest = has(".venv") || pyproject_mentions(folder, "[project]") ? folder : "";
    }
  }
  return nearest.empty() ? top : nearest;
}

}  // namespace mlbuild
