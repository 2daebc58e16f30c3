#include "os/fs/scratch_folder.h"

#include <algorithm>
#include <utility>

#include "base/digest.h"
#include "base/path.h"
#include "os/fs/draft.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

std::optional<FileLock> try_own(const std::string& area, const std::string& name) {
  return FileLock::try_acquire(join_path(area, "owners"), Digest::of(name).low);
}

}  // namespace

ScratchFolder::ScratchFolder(const std::string& area) {
  make_folders(area);
  sweep(area);
  while (!lock_) {
    const std::string name = random_name();
    lock_ = try_own(area, name);
    path_ = join_path(area, name);
  }
  make_folders(path_);
  write_file(join_path(path_, "started"), "");
}

void ScratchFolder::in_background(std::function<void()> removal) noexcept {
  constexpr size_t kLongestQueue = 16;
  std::unique_lock lock(mutex_);
  if (removals_.size() >= kLongestQueue) {
    lock.unlock();
    removal();
    return;
  }
  removals_.push_back(std::move(removal));
  discarded_.notify_one();
  if (remover_.joinable()) {
    return;
  }
  remover_ = std::jthread([this](const std::stop_token& stop) {
    std::unique_lock waiting(mutex_);
    while (discarded_.wait(waiting, stop, [this] { return !removals_.empty(); })) {
      const std::vector<std::function<void()>> removals = std::exchange(removals_, {});
      waiting.unlock();
      for (const std::function<void()>& next : removals) {
        next();
      }
      waiting.lock();
    }
  });
}

ScratchFolder::~ScratchFolder() {
  remover_ = {};
  remove_tree(path_);
}

std::string ScratchFolder::new_path() {
  return join_path(path_, std::to_string(++given_out_));
}

std::optional<int64_t> ScratchFolder::sweep(const std::string& area) {
  std::optional<int64_t> oldest;
  for (const FolderEntry& entry : list_folder(area)) {
    if (entry.type != FolderEntry::Type::Folder) {
      continue;
    }
    const std::string path = join_path(area, entry.name);
    if (const std::optional<FileLock> abandoned = try_own(area, entry.name)) {
      remove_abandoned_drafts(path);
      remove_tree(path);
    } else if (const FileStatus started = status_of(join_path(path, "started")); started.exists()) {
      oldest = std::min(oldest.value_or(started.modified_ns), started.modified_ns);
    }
  }
  return oldest;
}

RemovalGuard::~RemovalGuard() {
  if (scratch_ == nullptr) {
    remove_tree(path_);
  } else if (link_status_of(path_).exists()) {
    scratch_->in_background([path = std::move(path_)] { remove_tree(path); });
  }
}

}  // namespace mlbuild
