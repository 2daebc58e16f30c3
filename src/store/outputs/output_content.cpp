#include "store/outputs/output_content.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/parallel.h"
#include "base/path.h"
#include "store/scan.h"

namespace mlbuild {
namespace {

constexpr size_t kSmallestRemembered = 256;

/// The sum of the stamps of a folder and of all its folders and files, as a scan takes it. A folder's status
/// stands for its names and links.
class FolderStamp {
 public:
  explicit FolderStamp(const std::string& top) {
    for (Strings level{top}; !level.empty(); level = std::exchange(next_, {})) {
      parallel_for(level.size(), std::clamp<size_t>(level.size() / 32, 1, 64),
                   [&](size_t i) { add_folder(level[i]); });
    }
  }

  const Digest& sum() const { return sum_; }

 private:
  void add_folder(const std::string& path) {
    constexpr size_t kBatch = 4096;
    const Descriptor folder = open_file(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    const std::vector<FolderEntry> entries = list_folder(folder, path, FolderOrder::Any);
    parallel_for(entries.size() / kBatch + 1, 1, [&](size_t batch) {
      Digest sum = batch == 0 ? stamp_of(status_of(folder)) : Digest();
      Strings folders;
      for (size_t i = batch * kBatch; i < std::min(entries.size(), (batch + 1) * kBatch); ++i) {
        if (entries[i].type == FolderEntry::Type::Folder) {
          folders.push_back(join_path(path, entries[i].name));
        } else if (entries[i].type != FolderEntry::Type::Link) {
          sum += stamp_of(link_status_of(entries[i].name, folder.get()));
        }
      }
      const std::lock_guard lock(mutex_);
      sum_ += sum;
      std::ranges::move(folders, std::back_inserter(next_));
    });
  }

  std::mutex mutex_;
  Digest sum_;
  Strings next_;
};

}  // namespace

Content output_content(const std::string& path, FileDigests& digests) {
  FileStatus status = link_status_of(path);
  if (status.is_file()) {
    return digests.of(path, status);
  }
  if (const std::optional<FileDigests::FolderMemo> known = digests.find_folder(status);
      known && known->stamp == FolderStamp(path).sum()) {
    return known->content;
  }
  const Scan scan = scan_output(path, digests);
  if (scan.tree && scan.tree->size() >= kSmallestRemembered && scan.is_stable) {
    digests.put_folder(status, {scan.stamp, scan.content});
  }
  return scan.content;
}

}  // namespace mlbuild
