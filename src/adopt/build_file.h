#pragma once

#include <string>

#include "workspace/workspace.h"

namespace mlbuild::adopt {

/// The workspace around the current folder. If there is none, it makes one at the top of the git repository,
/// or else here, and takes that back unless it is told to keep it or another command has found it.
class AdoptingWorkspace {
 public:
  AdoptingWorkspace();
  AdoptingWorkspace(const AdoptingWorkspace&) = delete;
  AdoptingWorkspace& operator=(const AdoptingWorkspace&) = delete;
  ~AdoptingWorkspace();

  const Workspace& get() const { return workspace_; }

  /// The file that it made; empty if there was one.
  const std::string& made() const { return made_; }
  void keep() const;

 private:
  std::string made_;
  Workspace workspace_;
  bool made_state_folder_ = false;
};

/// Throws a usage error if the package's BUILD.toml cannot take a target of this name.
void require_room(const Workspace& workspace, const Label& label);

/// A target's table at the end of a BUILD.toml. It is taken out again unless it is told to stay.
class AppendedTarget {
 public:
  AppendedTarget(const Workspace& workspace, const Label& label, const std::string& toml);
  AppendedTarget(const AppendedTarget&) = delete;
  AppendedTarget& operator=(const AppendedTarget&) = delete;
  ~AppendedTarget();

  const std::string& path() const { return path_; }
  void keep() { added_.clear(); }

 private:
  std::string path_;
  std::string added_;
  bool made_file_ = false;
};

}  // namespace mlbuild::adopt
