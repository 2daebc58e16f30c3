#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "base/lazy.h"
#include "base/path.h"
#include "graph/label.h"
#include "os/fs/remembered_listing.h"
#include "os/process/variables.h"
#include "workspace/frozen_reads.h"
#include "workspace/settings/attribution.h"
#include "workspace/settings/lockfile.h"
#include "workspace/settings/settings.h"
#include "workspace/settings/tracked_paths.h"

namespace mlbuild {

constexpr std::string_view kNewWorkspaceText =
    "# This file marks the top of an mlbuild workspace. It may be empty.\n";

/// Where things are, and what workspace.toml says. Paths are absolute and hold no links.
struct Workspace {
  Variables variables = Variables::of_process();
  std::string top;         ///< The folder with workspace.toml.
  std::string root;        ///< The folder that `//` names.
  Digest settings_digest;  ///< Of workspace.toml, as it was read.
  CacheSettings cache;
  OutputSettings outputs;
  std::vector<ExecutorSettings>
      executors;  ///< Sorted by name. "local" is among them if the file has a table for it.
  NotifySettings notify;
  std::vector<Attribution> attributions;
  std::shared_ptr<Lockfile> pins;
  /// The root of each module, which is fetched at its first use.
  std::map<std::string, std::shared_ptr<const Lazy<std::string>>, std::less<>> modules;
  std::shared_ptr<const Lazy<std::vector<TrackedPath>>> tracked_paths;  ///< Null for none.

  std::shared_ptr<const Lazy<Journal>> listings;  ///< For `list`. A build saves it.

  /// These two are set if `root` is a copy of another revision: the folder that it stands for, and where the
  /// copy has what an absolute path of today names. The repository may have files above the root.
  std::string real_root;
  std::function<std::string(const std::string&)> path_in_revision;

  /// Null unless the build is detached. All that decides its graph and its actions is read through this.
  std::shared_ptr<FrozenReads> frozen;

  /// The workspace around the current folder. Throws a usage error if there is none.
  static Workspace find(std::shared_ptr<FrozenReads> frozen = nullptr);

  /// The workspace with this top.
  static Workspace at(std::string top, std::shared_ptr<FrozenReads> frozen = nullptr);

  /// The root as the host knows it, in variables and in the search for a virtual environment.
  const std::string& root_on_host() const { return real_root.empty() ? root : real_root; }

  /// The top of the workspace around `start`, without reading its settings; empty if there is none.
  static std::string find_top(const std::string& start = ".");

  /// Where a path from the root is, in the workspace or in a module. An absolute path stays as it is.
  std::string on_disk(const std::string& path) const;

  /// What `list_folder` gives, or else `instead`, of which there may be only one. While a folder's status
  /// stays the same, it is not listed again.
  std::vector<FolderEntry> list(const std::string& full,
                                std::vector<FolderEntry> (*instead)(const std::string&) = nullptr) const;

  std::span<const TrackedPath> tracked() const {
    return tracked_paths ? tracked_paths->get() : std::span<const TrackedPath>();
  }

  /// The one tracked path that is or holds this one, or else all that lie below it.
  std::vector<const TrackedPath*> tracked_at(const std::string& path) const;

  bool is_absent(const TrackedPath& tracked) const;

  /// What the user typed, as a path from the root. It may lead out of that.
  std::string path_from_root(const std::string& typed) const;

  std::string lock_file() const { return top + "/mlbuild.lock"; }
  std::string registry_file() const { return top + "/registry.toml"; }
  std::string state_folder() const { return top + "/.mlbuild"; }
  std::string output_folder() const { return top + "/mlbuild-out"; }
  std::string lineage_file() const { return state_folder() + "/lineage.db"; }

  /// Is there while the `add` that made the workspace may take it back. `find` removes it.
  std::string provisional_mark() const { return state_folder() + "/provisional"; }
  /// Holds a file for each run that printed something, named by the run's id.
  std::string run_copies_folder() const { return state_folder() + "/copies"; }
  std::string log_folder() const { return state_folder() + "/logs"; }

  /// MLBUILD_CACHE_DIR, or a folder inside the state folder.
  std::string store_folder() const;

  /// Makes the state folder, hidden from git.
  void prepare_state_folder() const;

  /// The package that `:name` means on the command line.
  std::string current_package() const;

  /// Read what the user typed. Both throw a usage error for malformed text.
  OutputLabel parse_label(const std::string& text) const;
  Pattern parse_pattern(const std::string& text) const;
};

}  // namespace mlbuild
