#pragma once

#include <functional>

#include "os/fs/files.h"
#include "os/fs/journal.h"

namespace mlbuild {

/// Whether a write after `now_ns` is sure to change the status. A younger file could be written again
/// within one tick of its filesystem's clock, which may be as coarse as 2 s.
bool has_stable_status(const FileStatus& status, int64_t now_ns);

struct ListedFolder {
  const std::string& path;
  FileStatus status;   ///< What the caller has just seen of it.
  uint8_t manner = 0;  ///< Tells apart the ways to list one folder.
  /// Only listings of such sizes are remembered.
  size_t fewest_entries = 0;
  size_t most_entries = SIZE_MAX;
};

/// What `list` gives, which is called again only when the folder's status has changed.
std::vector<FolderEntry> remembered_listing(Journal& journal, const ListedFolder& folder,
                                            const std::function<std::vector<FolderEntry>()>& list);

}  // namespace mlbuild
