#include "os/fs/sync.h"

#include <unistd.h>

#include "base/error.h"
#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

/// Past this many, one sync of the filesystem costs less, though it also writes what others have left.
constexpr size_t kMostSyncedAlone = 64;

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

Sync::Sync(const Strings& paths) {
  for (const std::string& path : paths) {
    if (const FileStatus status = link_status_of(path); status.is_folder()) {
      find_files(path, names_);
    } else if (status.is_file()) {
      names_.push_back(path);
    }
  }
  is_of_filesystem_ = names_.size() > kMostSyncedAlone;
  names_.resize(is_of_filesystem_ ? 1 : names_.size());
  for (const std::string& name : names_) {
    files_.push_back(open_file(name, O_RDONLY));
  }
}

void Sync::run() const {
  // Syncing the files one by one after starting them all lets the filesystem commit them as a group.
  for (const Descriptor& file : files_) {
    sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
  for (size_t i = 0; i < files_.size(); ++i) {
    if ((is_of_filesystem_ ? syncfs : fsync)(files_[i].get()) != 0 && errno != EINVAL) {
      throw system_failure("write", names_[i]);
    }
  }
}

}  // namespace mlbuild
