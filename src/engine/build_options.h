#pragma once

#include <string>

namespace mlbuild {

struct BuildOptions {
  int jobs = 1;
  bool keep_going = false;
  bool dry_run = false;
  bool force = false;  ///< Of the requested targets.
  bool check = false;
  bool exact = false;
  bool accept =
      false;  ///< Nothing runs: a requested target keeps its last result, across edits to its sources.
  bool keep_failed = false;
  std::string executor;  ///< For the targets that name none; "local" also overrides those that do.
};

}  // namespace mlbuild
