#pragma once

#include <set>

#include "action/observed_input.h"
#include "data/bucket_folders.h"
#include "data/data_versions.h"
#include "data/hub.h"
#include "workspace/workspace_view.h"

namespace mlbuild {

/// The inputs whose bytes need not be on this machine until a step runs: Hugging Face repositories, bucket
/// folders and versions of tracked paths. Thread-safe.
class DataSources {
 public:
  DataSources(const Workspace& workspace, Store& store, SharedCache& shared, const Notice& notice)
      : workspace_(workspace), store_(store), notice_(notice), versions_(store, shared) {}

  /// Of an hf:// address, or a bucket's folder.
  PinnedAddress pin(const std::string& address);

  /// What a path of the workspace holds, once its absent tracked parts stand for their versions.
  struct Resolved {
    Content content;  ///< Of kind None if there is nothing at the path.
    bool has_absent_part = false;
    std::vector<Named<std::string>> versions;  ///< By tracked path, those that it holds or lies in.
  };

  /// `on_disk` is the path's scan. Gives a notice for a tracked part that differs from its version, or throws
  /// under --locked.
  Resolved resolve(const std::string& path, const Scan& on_disk);

  /// Does the same for the tracked paths that an observed step used, and says whether there are any.
  bool check_used(const ObservedInputs& inputs);

  /// Under --locked, throws if one that an observed step could use differs, as it is not known which it will.
  void check_shown(const WorkspaceView& view);

  /// The listing of a stored folder that an action reads; null if it is lost.
  std::shared_ptr<const Tree> listing(const Action& action, const UsedInput& file, const std::string& spare);

  /// Brings one of an action's stored files into the store, if it is from one of these sources.
  void supply(const Action& action, const UsedInput& file);

  /// The entries, by their paths from the root, of a tracked path that is not on the disk; else none.
  Tree absent_entries(const std::string& path);

  /// Brings into the store the files of the tracked paths at or below this one that are not on the disk.
  void fetch_absent(const std::string& path);

  /// By tracked path, the versions that have these sources as they are.
  std::vector<Named<std::string>> versions_with(const std::vector<UsedInput>& sources);

 private:
  Content part_of(const TrackedPath& tracked, const std::string& path);
  void report_difference(const TrackedPath& tracked);

  const Workspace& workspace_;
  Store& store_;
  Notice notice_;
  DataVersions versions_;
  std::mutex mutex_;
  std::set<std::string> reported_;
  std::map<std::string, Content> scanned_;  ///< By tracked path.
  std::mutex buckets_mutex_;
  std::map<std::string, Content> pinned_buckets_;
};

}  // namespace mlbuild
