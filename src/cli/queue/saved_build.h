#pragma once

#include "execution/machine_queue.h"
#include "lineage/lineage.h"
#include "workspace/workspace.h"

// What a workspace keeps of its detached builds until they have ended, in .mlbuild/queue.
namespace mlbuild::cli {

/// All that it takes to start a detached build again. It holds no credential.
struct SavedBuild {
  Strings words;  ///< Of the command line; none if one of them is a credential.
  std::string folder;
  std::vector<Named<std::string>> variables;
  Strings unsaved_variables;  ///< Those that have to come from whoever resumes it.
  Strings needed_variables;   ///< Of those, the ones that a target declares.
  Demand demand;              ///< It waits until this is free, unless it has no CPUs.
  bool queues_steps = false;  ///< See BuildOptions.
  std::string store;
  std::vector<FrozenReads::Answer> answers;

  static auto fields(auto& self) {
    return std::tie(self.words, self.folder, self.variables, self.unsaved_variables, self.needed_variables,
                    self.demand, self.queues_steps, self.store, self.answers);
  }
};

/// The functions here use only the workspace's `top` and `variables`.
std::string saved_build_file(const Workspace& workspace, int64_t build);

void save_build(const Workspace& workspace, int64_t build, const SavedBuild& saved);

/// Throws if there is none, or it is damaged.
SavedBuild read_saved_build(const Workspace& workspace, int64_t build);

/// Removes it, and lets gc have its files. Says whether there was one.
bool forget_build(const Workspace& workspace, int64_t build);

/// This file is there from a detached build's failure until `wait` has told of that.
std::string failure_mark(const Workspace& workspace, int64_t build);
std::vector<int64_t> marked_failures(const Workspace& workspace);

struct OpenBuild {
  int64_t number = 0;
  RunStatus status = RunStatus::Queued;
};

/// The builds that wait or run, and the lost ones that can be resumed, by number.
std::vector<OpenBuild> open_builds(const Workspace& workspace, Lineage& lineage);

sqlite::Database open_build_rows(const Workspace& workspace);

}  // namespace mlbuild::cli
