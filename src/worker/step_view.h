#pragma once

#include "os/fs/files.h"
#include "sandbox/sandbox_spec.h"

namespace mlbuild {

/// The files of a step that has ended, by the absolute paths that it knew them by.
class StepView {
 public:
  explicit StepView(const SandboxSpec& spec) : spec_(spec) {}

  /// Where a path is on the host. It follows no link.
  std::string locate(const std::string& path) const;

  /// The path with all its links followed; empty if it leads nowhere.
  std::string resolve(const std::string& path) const;

  /// The names in a folder, sorted.
  Strings list(const std::string& folder) const;

  /// Whether the path means nothing once the step has ended.
  bool is_private(const std::string& path) const;

 private:
  const Mount* mount_of(const std::string& path) const;

  const SandboxSpec& spec_;
};

}  // namespace mlbuild
