#include "sandbox/tracing/hidden_files.h"

#include <algorithm>

#include "base/path.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

/// Whether a file or folder holds the state or the settings of a tool, which looks for it whatever the step
/// does.
bool is_a_tools_own(std::string_view name) {
  static const Strings kNames{"wandb",           ".dvc",           ".venv",   "venv",    "pyvenv.cfg",
                              ".python-version", "pyproject.toml", "uv.toml", "uv.lock", ".gitignore",
                              ".gitattributes"};
  return is_never_a_source(name) || is_mlbuilds_own(name) || contains(kNames, name);
}

}  // namespace

/// Only two folders above the workspace have a place in the step.
void HiddenFiles::check_climb(const std::string& path) {
  if (!path.starts_with(spec_.work_tree + "/") || !contains(path, "../../..") ||
      is_within(normal_path(path), spec_.top())) {
    return;
  }
  if (spec_.workspace.empty()) {
    write_({Access::Kind::Sought, normal_path(path.substr(spec_.work_tree.size() + 1))});
    return;
  }
  const std::string by_hand = normal_path(spec_.workspace + path.substr(spec_.work_tree.size()));
  if (by_hand != normal_path(path) && !is_within(spec_.workspace, by_hand) && host_.find(by_hand)) {
    refuse_({Refusal::Kind::OutOfReach, by_hand});
  }
}

/// The step has looked in vain for one of its own files, and the workspace may have it.
void HiddenFiles::check_missing(const std::string& path, bool is_listed) {
  const bool is_remote = spec_.workspace.empty() && !spec_.work_tree.empty();
  const auto mirror =
      std::ranges::find_if(spec_.mirrors, [&](const Mirror& each) { return is_within(path, each.place); });
  const bool is_above = is_remote && mirror != spec_.mirrors.end() && mirror->place == spec_.top();
  if ((spec_.workspace_name.empty() && !is_remote) || (!is_within(path, spec_.work_tree) && !is_above)) {
    return;
  }
  const std::string below = relative_path(path, spec_.work_tree);
  const std::vector<std::string_view> names = split(below, '/');
  const bool is_in_outputs = std::ranges::count(names, "mlbuild-out") > 0;
  if (!is_in_outputs && ((!is_above && spec_.view.covers(below)) || spec_.view.hides(below) ||
                         std::ranges::any_of(names, is_a_tools_own))) {
    return;
  }
  if (is_remote) {
    write_({Access::Kind::Sought, below + (is_listed && !spec_.view.leads_to_own_place(below) ? "/" : "")});
    return;
  }
  const std::string original = join_path(spec_.workspace, below);
  const FileStatus status = host_.status(original);
  if (status.is_file() || (status.is_folder() && is_listed && !spec_.view.leads_to_own_place(below))) {
    refuse_({Refusal::Kind::Hidden, below, status.is_folder() ? "/" : ""});
  } else if (!status.exists() && !is_in_outputs) {
    write_({.path = original, .name = join_path(spec_.workspace_name, below)});
  }
}

/// A declared step cannot reach the workspace's files by their paths on the host.
void HiddenFiles::check_real_path(const std::string& path) {
  if (spec_.workspace_name.empty() || !is_within(path, spec_.workspace) || is_within(path, spec_.top()) ||
      spec_.isolation == Isolation::None) {
    return;
  }
  const auto shows_it = [&](const HostFolder& folder) {
    return folder.shown && folder.path.size() > spec_.workspace.size() && is_within(path, folder.path);
  };
  const auto holds_it = [&](const Mount& mount) { return is_within(path, mount.source); };
  const std::string_view below = path_below(path, spec_.workspace);
  if (std::ranges::none_of(spec_.host, shows_it) && std::ranges::none_of(split(below, '/'), is_a_tools_own) &&
      (spec_.isolation == Isolation::Namespaces || std::ranges::none_of(spec_.mounts, holds_it)) &&
      !spec_.view.hides(below) && host_.status(path).is_file()) {
    refuse_({Refusal::Kind::Hidden, path});
  }
}

}  // namespace mlbuild
