#pragma once

#include "action/action.h"
#include "store/scan.h"
#include "worker/staging/staged_files.h"

// A script's own checkpoint lies in the step's folder while it runs, just as it would by hand. Between runs
// it is in `kept/checkpoint` of the checkpoint's folder, under its path from the root. The link `kept/live`
// leads to the step's folder from the time that it holds the newest state, until that has been saved.
namespace mlbuild {

/// The action's `args`, with each glob replaced by its last match. Nothing if the checkpoint in `kept` is
/// empty, or lacks a file that they name.
std::optional<Strings> resume_arguments(const Action& action, const std::string& kept);

/// Copies the checkpoint into a step's folder that is staged.
void restore_script_checkpoint(const Action& action, const std::string& kept, const std::string& step_folder);

/// Takes over what the step last wrote, if that is still to do. `staged` is null after a kill.
void save_script_checkpoint(const Action& action, const std::string& kept, const StagedFiles* staged);

/// Where the step has what `kept/checkpoint` has at `path`, while it runs and after.
std::string checkpoint_place(const Action& action, const std::string& kept, const std::string& path);

/// The newest state of either kind of checkpoint, even if its step runs or was killed.
struct CheckpointState {
  CheckpointState(const Action& action, const std::string& kept, FileDigests& digests);

  Tree tree;  ///< As it would be in `kept/checkpoint`.
  Digest stamp;

  /// Where a file of the tree is now.
  std::string path_of(const TreeEntry& entry) const;

 private:
  std::string prefix_;
  std::string place_;
};

}  // namespace mlbuild
