#include "os/fs/remembered_listing.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"

namespace mlbuild {
namespace {

/// Whether every change to a folder's entries changes its times. A bucket that is mounted, for one, has none.
bool keeps_folder_times(const std::string& folder) {
  struct statfs filesystem{};
  return statfs(folder.c_str(), &filesystem) == 0 &&
         (filesystem.f_type == EXT4_SUPER_MAGIC || filesystem.f_type == XFS_SUPER_MAGIC ||
          filesystem.f_type == BTRFS_SUPER_MAGIC || filesystem.f_type == TMPFS_MAGIC);
}

}  // namespace

bool has_stable_status(const FileStatus& status, int64_t now_ns) {
  constexpr int64_t kCoarsestTick = 2'000'000'000;
  const bool modified_about_now =
      status.modified_ns > now_ns - kCoarsestTick && status.modified_ns < now_ns + kCoarsestTick;
  return status.changed_ns <= now_ns - kCoarsestTick && !modified_about_now;
}

/// Its row has the status, then each entry's type and name, with a zero after each.
std::vector<FolderEntry> remembered_listing(Journal& journal, const ListedFolder& folder,
                                            const std::function<std::vector<FolderEntry>()>& list) {
  const FileStatus& status = folder.status;
  const Digest key{~(status.device + (uint64_t{folder.manner} << 56U)), status.inode};
  std::string row(reinterpret_cast<const char*>(&status), sizeof(status));
  std::vector<FolderEntry> entries;
  if (const std::string_view known = journal.find(key).value_or(""); known.starts_with(row)) {
    entries.reserve(std::ranges::count(known.substr(row.size()), '\0'));
    for (size_t at = row.size(); at < known.size(); at += entries.back().name.size() + 2) {
      entries.push_back({std::string(known.substr(at + 1, known.find('\0', at + 1) - at - 1)),
                         static_cast<FolderEntry::Type>(known[at])});
    }
    return entries;
  }
  const int64_t began = unix_nanoseconds();
  entries = list();
  // A folder that this user may not read must not look empty to the next.
  if (entries.size() >= folder.fewest_entries && entries.size() <= folder.most_entries &&
      status.is_folder() && has_stable_status(status, began) && access(folder.path.c_str(), R_OK) == 0 &&
      keeps_folder_times(folder.path) && status_of(folder.path) == status) {
    for (const FolderEntry& entry : entries) {
      row.append(1, static_cast<char>(entry.type)).append(entry.name).append(1, '\0');
    }
    journal.put(key, row);
  }
  return entries;
}

}  // namespace mlbuild
