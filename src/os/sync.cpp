#include "os/sync.h"

#include <unistd.h>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "os/files.h"

namespace mlbuild {
namespace {

/// Past this many, one sync of the filesystem costs less, though it also writes what others have left.
constexpr size_t kMostSyncedAlone = 256;

/// Stops early once it has more than that.
void find_files(const std::string& folder, Strings& files) {
  for (const FolderEntry& entry : list_folder(folder)) {
    if (files.size() > kMostSyncedAlone) {
      return;
    }
    if (entry.type == FolderEntry::Type::File) {
      files.push_back(join_path(folder, entry.name));
    } else if (entry.type == FolderEntry::Type::Folder) {
      find_files(join_path(folder, entry.name), files);
    }
  }
}

}  // namespace

void sync_files(const std::string& path) {
  Strings files;
  if (const FileStatus status = link_status_of(path); status.is_folder()) {
    find_files(path, files);
  } else if (status.is_file()) {
    files.push_back(path);
  }
  if (files.size() > kMostSyncedAlone) {
    if (syncfs(open_file(path, O_RDONLY).get()) != 0) {
      throw system_failure("write", path);
    }
    return;
  }
  // Syncing the files one by one after starting them all lets the filesystem commit them as a group.
  for (const std::string& file : files) {
    sync_file_range(try_open(file, O_RDONLY).get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
  for (const std::string& file : files) {
    if (fsync(open_file(file, O_RDONLY).get()) != 0 && errno != EINVAL) {
      throw system_failure("write", file);
    }
  }
}

}  // namespace mlbuild
