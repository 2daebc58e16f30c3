#include "worker/staging/spare_folders.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>
#include <cstdio>

#include "base/path.h"
#include "base/unless_failed.h"
#include "store/run_folders.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

/// Whether a step has left nothing on the folder itself that the next one could notice.
bool is_as_new(const Descriptor& folder, uint64_t mode) {
  constexpr uint64_t kBlock = 4096;
  const FileStatus status = status_of(folder);
  std::array<char, 64> attributes{};
  return status.mode == mode && status.size <= kBlock &&
         (flistxattr(folder.get(), attributes.data(), attributes.size()) == 0 || errno == ENOTSUP) &&
         futimens(folder.get(), nullptr) == 0;
}

/// Removes all that is below `part` of a step's folder, but for the usual parts. Says whether it is as new.
bool empty_part(const std::string& top, const std::string& part, uint64_t top_mode, uint64_t part_mode) {
  const std::string path = join_path(top, part);
  const Descriptor folder = open_file(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  for (const FolderEntry& entry : list_folder(folder, path, FolderOrder::Any)) {
    const std::string inner = join_path(part, entry.name);
    if (std::ranges::count(kUsualParts, inner) > 0 ? !empty_part(top, inner, top_mode, part_mode)
                                                   : !remove_tree(join_path(top, inner))) {
      return false;
    }
  }
  return is_as_new(folder, part.empty() ? top_mode : part_mode);
}

}  // namespace

std::string SpareFolders::take(const std::string& run) {
  if (std::unique_lock lock(emptied_->mutex); !emptied_->folders.empty()) {
    const std::string spare = std::move(emptied_->folders.back());
    emptied_->folders.pop_back();
    lock.unlock();
    std::string folder = run_folder(store_.layout(), run);
    if (renameat2(AT_FDCWD, spare.c_str(), AT_FDCWD, folder.c_str(), RENAME_NOREPLACE) == 0) {
      return folder;
    }
    remove_tree(spare);
  }
  return make_run_folder(store_.layout(), run);
}

void SpareFolders::give_back(const std::string& folder) {
  const std::string spare = store_.scratch_path();
  if (rename(folder.c_str(), spare.c_str()) != 0) {
    remove_tree(folder);
    return;
  }
  store_.scratch().in_background([spare, emptied = emptied_] {
    // This process has made the scratch folder, as it makes the parts.
    const uint64_t mode = status_of(std::string(parent_path(spare))).mode;
    if (unless_failed([&] { return empty_part(spare, "", mode & ~077U, mode); }).value_or(false)) {
      const std::lock_guard lock(emptied->mutex);
      emptied->folders.push_back(spare);
    } else {
      remove_tree(spare);
    }
  });
}

}  // namespace mlbuild
