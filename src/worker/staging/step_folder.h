#pragma once

#include "environment/host/access.h"
#include "worker/staging/spare_folders.h"
#include "worker/staging/staging.h"

namespace mlbuild {

/// The folder in which a step runs. Once the step has started, it stays whole until `keep_leftovers` has
/// succeeded, so no error can lose what the step wrote.
class StepFolder {
 public:
  StepFolder(SpareFolders& spares, const std::string& run);
  StepFolder(const StepFolder&) = delete;
  StepFolder& operator=(const StepFolder&) = delete;
  ~StepFolder();

  const std::string& path() const { return path_; }

  /// Sorts out the leftovers beside these stored outputs, and says whether there are any. Unless
  /// `stays_whole`, all else goes with this object.
  bool keep_leftovers(const Job& job, const std::vector<MadeOutput>& outputs);

  /// Keeps the trace, and learns from it which files were put in the step's mirrors.
  void take_trace(std::string_view bytes);

  bool holds_unsorted_work = false;
  bool stays_whole = false;
  Staged staged;
  SandboxSpec spec;
  Trace trace;

 private:
  SpareFolders& spares_;
  Store& store_ = spares_.store();
  std::string path_;
  bool has_leftovers_ = false;
};

}  // namespace mlbuild
