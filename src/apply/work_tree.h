#pragma once

#include <vector>

#include "apply/plan.h"

namespace mlbuild::apply {

struct FileChange {
  std::string path;  ///< Absolute.
  Content before;
  Content after;
  Strings edits;

  static auto fields(auto& self) { return std::tie(self.path, self.before, self.after); }
};

/// Changes the user's files, and remembers how to take that back. Only one process at a time has one.
class WorkTree {
 public:
  WorkTree(const Workspace& workspace, FileVersions& versions);

  /// What `write` would change. Throws if that would overwrite what neither git nor the store holds.
  std::vector<FileChange> changes_for(const Plan& plan);

  /// Keeps what it replaces in the store. `subject` names what is applied.
  void write(const Plan& plan, const std::vector<FileChange>& changes, const std::string& subject);

  /// The plan that takes back the latest `write` that has not been taken back, and that write's subject.
  std::pair<Plan, std::string> undo_plan();

  /// Carries that plan out.
  void undo(const Plan& plan, const std::vector<FileChange>& changes);

 private:
  struct Applied {
    std::string subject;
    std::vector<FileChange> changes;  ///< With paths from the workspace's top, which may be moved.

    static auto fields(auto& self) { return std::tie(self.subject, self.changes); }
  };

  void put_in_place(const Plan& plan, const std::vector<FileChange>& changes,
                    const std::function<void()>& when_ready);
  void save_history() const;

  const Workspace& workspace_;
  FileVersions& versions_;
  const std::string history_file_ = workspace_.state_folder() + "/applied";
  FileLock lock_;
  std::vector<Applied> history_;
};

}  // namespace mlbuild::apply
