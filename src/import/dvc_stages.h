#pragma once

#include <string>
#include <vector>

#include "import/project.h"
#include "import/script.h"

namespace mlbuild::import {

/// A dependency or an output. Its path is from the folder of dvc.yaml, or absolute.
struct DvcPath {
  std::string path;
  Location location;
  bool ends_in_slash = false;
  bool is_metrics = false;
};

/// The keys that a stage takes from one file. The empty key stands for all.
struct DvcParams {
  DvcPath file;
  Strings keys;
  bool is_listed = false;  ///< In `params`, and not only pasted into a command.
};

/// A stage with its variables filled, or one member of a `foreach` or `matrix`.
struct DvcStage {
  std::string name;
  Location location;
  std::string description;
  std::string folder;
  std::vector<Script> commands;
  std::vector<DvcPath> dependencies;
  std::vector<DvcParams> params;
  std::vector<DvcPath> outputs;
  bool always_changed = false;
  std::vector<Note> blockers;  ///< What cannot be imported, and would change the result.
};

struct DvcPipeline {
  std::vector<DvcStage> stages;
  std::vector<DvcPath> metrics;  ///< The metrics listed at the top of the file.
};

/// Adds notes to the draft, and nothing else.
DvcPipeline read_dvc_pipeline(const Yaml& file, const Project& project, Draft& draft);

}  // namespace mlbuild::import
