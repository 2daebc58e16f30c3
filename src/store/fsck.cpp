#include "store/fsck.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/parallel.h"
#include "store/file_digests.h"

namespace mlbuild {
namespace {

struct StoredFile {
  Digest digest;
  std::string path;
  bool damaged = false;
};

bool is_damaged(const StoredFile& stored) {
  const Descriptor file = try_open(stored.path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  if (!file && errno == ENOENT) {
    return false;  // gc took it since it was listed.
  }
  return !status_of(file).is_file() || hash_file(file, stored.path) != stored.digest;
}

}  // namespace

FsckReport check_store(const StoreLayout& layout, bool repair) {
  FsckReport report;
  if (!layout.exists()) {
    return report;
  }
  layout.open();

  // Reading everything takes long, so it happens before the lock.
  std::vector<StoredFile> files;
  for (const std::string_view area : {"blobs", "sources"}) {
    layout.for_each(area,
                    [&](const Digest& digest, const std::string& path) { files.push_back({digest, path}); });
  }
  report.blobs = files.size();
  parallel_for(files.size(), 4, [&](size_t i) { files[i].damaged = is_damaged(files[i]); });

  const FileLock lock = layout.lock_contents(repair ? FileLock::Mode::Exclusive : FileLock::Mode::Shared);
  std::unordered_set<std::string> damaged;
  for (const StoredFile& file : files) {
    if (file.damaged && is_damaged(file)) {
      damaged.insert(file.path);
      report.problems.push_back(printable(file.path) + " is damaged");
    }
  }

  layout.for_each("results", [&](const Digest& key, const std::string& path) {
    const size_t problems_before = report.problems.size();
    const std::optional<std::vector<RunRecord>> records = read_results(path);
    if (records ? records->empty() || records->front().result.key.digest != key
                : link_status_of(path).exists()) {
      report.problems.push_back(printable(path) + " is damaged");
    }
    for (const RunRecord& record : records.value_or(std::vector<RunRecord>())) {
      ++report.results;
      const size_t lost = std::ranges::count_if(blobs_of(record, layout), [&](const Digest& digest) {
        return damaged.contains(layout.blob(digest)) || !status_of(layout.blob(digest)).exists();
      });
      if (lost > 0) {
        report.problems.push_back(fmt::format("a result of {} has {} missing or damaged",
                                              printable(record.label), counted(lost, "file")));
      }
    }
    if (repair && report.problems.size() > problems_before) {
      remove_tree(path);
    }
  });

  if (repair) {
    std::ranges::for_each(damaged, remove_tree);
  }
  return report;
}

}  // namespace mlbuild
