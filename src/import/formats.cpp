#include "import/formats.h"

#include <algorithm>
#include <tuple>

namespace mlbuild::import {
namespace {

Draft convert(const Yaml& file, const Project& project, const std::string& stem) {
  const auto has = [&](const Strings& keys) {
    return file.is_map() &&
           std::ranges::any_of(keys, [&](const std::string& key) { return file.find(key) != nullptr; });
  };
  if (has({"stages"}) && has({"schema"})) {
    throw declaration_error(file.location, "this is DVC's lock file", "import the dvc.yaml beside it");
  }
  if (has({"stages"})) {
    return import_dvc(file, project);
  }
  if (has({"trainingInput", "training_input", "hyperparameters"})) {
    return import_ai_platform(file, project);
  }
  if (has({"command", "jobs", "component", "trial"})) {
    return import_azure_job(file, project, stem);
  }
  if (has({"conda_file", "image", "build"})) {
    return import_azure_environment(file, project, stem);
  }
  if (has({"dependencies"})) {
    throw declaration_error(file.location, "this is a conda file, which needs no import",
                            "name it in a target: environment = { conda = \"FILE\" }");
  }
  throw declaration_error(file.location, file.is_null() ? "this file is empty" : "this is in no known format",
                          "expected DVC's `stages`, Azure ML's `command`, `jobs`, `image` or `build`, or AI "
                          "Platform's `trainingInput`");
}

}  // namespace

Draft import_file(const Project& project, const std::string& name) {
  const Yaml file = project.load(name);
  Draft draft = convert(file, project, name.substr(0, name.rfind('.')));
  if (draft.targets.empty()) {
    throw declaration_error(file.location, "there is nothing in this file that can be imported",
                            draft.notes.empty() ? "" : printable(draft.notes.back().text));
  }
  std::ranges::stable_sort(draft.notes, {}, [](const Note& note) {
    return std::tuple(note.location.file ? *note.location.file : "", note.location.line);
  });
  return draft;
}

}  // namespace mlbuild::import
