#include "worker/outputs/output_places.h"

#include "base/path.h"
#include "graph/command.h"
#include "worker/staging/staging.h"

namespace mlbuild {

Strings folders_written_by(const Action& action, const std::string& step_folder) {
  Strings given;
  const PlaceholderValues note = [&](std::string_view name) {
    given.emplace_back(name);
    return Strings{""};
  };
  fill_placeholders(join(action.command.words, " "), note);
  for (const Named<std::string>& variable : action.env) {
    fill_placeholders(variable.value, note);
  }

  bool uses_placeholder = false;
  std::optional<std::string> beside;
  for (const Output& output : action.outputs) {
    if (output.from.empty() && contains(given, "outputs." + output.name)) {
      uses_placeholder = true;
      continue;
    }
    std::string folder = beside.value_or(action.package);
    const std::string place = normal_path(join_path(action.package, output.from));
    while (!folder.empty() && !is_within(place, folder)) {
      folder = std::string(parent_path(folder));
    }
    beside = folder;
  }
  Strings folders;
  if (uses_placeholder) {
    folders.push_back(join_path(step_folder, kOutputTree));
  }
  if (beside) {
    folders.push_back(join_path(step_folder, join_path(kWorkTree, *beside)));
  }
  return folders;
}

}  // namespace mlbuild
