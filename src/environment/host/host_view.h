#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "base/text.h"
#include "environment/host/installations.h"
#include "os/process/variables.h"

namespace mlbuild {

/// A host folder that steps see, or a hole in one.
struct HostFolder {
  std::string path;
  bool shown = true;

  static auto fields(auto& self) { return std::tie(self.path, self.shown); }
};

/// Names further folders that steps see, as in a pod with volumes.
constexpr const char* kVolumesVariable = "MLBUILD_VOLUMES";

/// The part of this machine that steps see: the system's folders, and the installations on PATH.
class HostView {
 public:
  /// By the caller's PATH and HOME. The workspace, the store and the home folder are hidden wherever they
  /// are. `uv_project` is the folder of the project that `uv run` is to use.
  HostView(std::string workspace_top, const std::string& store, const Variables& variables,
           std::string uv_project = {});

  const std::string& workspace_top() const { return workspace_top_; }

  /// Sorted, so a folder comes before those inside it.
  const std::vector<HostFolder>& folders() const { return folders_; }

  /// Whether steps see this normal, absolute path.
  bool shows(std::string_view path) const;

  /// The folders of the steps' PATH.
  const Strings& search_path() const { return search_path_; }

  /// What pyenv would choose at the workspace's top, if that is not its global version.
  const std::string& pyenv_version() const { return pyenv_version_; }

  const std::string& home() const { return home_; }

  const Installations& installations() const { return installations_; }

  /// The virtual environment that `uv run` uses in steps; empty if there is no uv or no synced project.
  const std::string& uv_venv() const { return uv_venv_; }

  const std::string& uv_project() const { return uv_project_; }
  bool has_uv() const { return has_uv_; }

  /// What steps need in their environment to use this view.
  Variables::Map step_variables() const;

 private:
  bool may_show(const std::string& folder) const;
  void show(const std::string& folder);
  void show_installation(const std::string& bin, int depth);
  void follow_programs(const std::string& bin, bool read_scripts, int depth);
  void show_uv_venv(const Variables& variables);
  void show_linked_metadata();

  std::string workspace_top_;
  std::string home_;
  Strings guarded_;
  Strings followed_;
  std::vector<HostFolder> folders_;
  Strings search_path_;
  std::string pyenv_version_;
  bool has_uv_ = false;
  std::string uv_project_;
  std::string uv_venv_;
  Installations installations_;
};

/// The interpreter that a file's `#!` line names; empty if it has no such line.
std::string script_interpreter(const std::string& path);

}  // namespace mlbuild
