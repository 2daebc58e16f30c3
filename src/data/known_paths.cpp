#include "data/known_paths.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/error.h"
#include "os/fs/draft.h"
#include "os/fs/optional_file.h"

namespace mlbuild {
namespace {

std::string file_of(const Workspace& workspace) {
  return workspace.state_folder() + "/data-paths";
}

}  // namespace

std::vector<KnownPath> read_known_paths(const Workspace& workspace) {
  return unseal<std::vector<KnownPath>>(read_if_present(file_of(workspace)).value_or(""))
      .value_or(std::vector<KnownPath>());
}

void note_known_path(const Workspace& workspace, const TrackedPath& tracked, bool is_half_pulled) {
  std::vector<KnownPath> paths = read_known_paths(workspace);
  const auto found = std::ranges::find(paths, tracked.path, &KnownPath::path);
  KnownPath& known = found != paths.end() ? *found : paths.emplace_back(KnownPath{tracked.path, {}});
  if (contains(known.versions, tracked.version) && known.is_half_pulled == is_half_pulled) {
    return;
  }
  known.versions.push_back(tracked.version);
  sort_unique(known.versions);
  known.is_half_pulled = is_half_pulled;
  replace_locked_file(file_of(workspace), seal(paths));
}

void forget_known_version(const Workspace& workspace, const std::string& version) {
  std::vector<KnownPath> paths = read_known_paths(workspace);
  for (KnownPath& known : paths) {
    std::erase(known.versions, version);
  }
  replace_locked_file(file_of(workspace), seal(paths));
}

void require_finished_pull(const Workspace& workspace, const std::string& path) {
  for (const KnownPath& known : read_known_paths(workspace)) {
    if (known.path == path && known.is_half_pulled) {
      throw failure(printable(path) + " is half pulled: a pull of it is under way, or was cut short",
                    "`mlbuild data pull` finishes it");
    }
  }
}

TrackedPath path_of_version(const Workspace& workspace, const std::string& version) {
  for (const TrackedPath& tracked : workspace.tracked()) {
    if (tracked.version == version) {
      return tracked;
    }
  }
  for (const KnownPath& known : read_known_paths(workspace)) {
    if (contains(known.versions, version)) {
      return {known.path, version, {}};
    }
  }
  return {"", version, {}};
}

}  // namespace mlbuild
