#include "store/fsck.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/encoding.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "os/fs/optional_file.h"
#include "os/libraries/sha256.h"
#include "os/process/interrupt.h"
#include "store/file_digests.h"

namespace mlbuild {
namespace {

struct StoredFile {
  Digest digest;
  std::string path;
  bool suspect = true;
};

/// Throws if it cannot be read. One that is gone was taken by gc since it was listed.
bool is_damaged(const StoredFile& stored) {
  if (const FileStatus status = link_status_if_present(stored.path); !status.is_file()) {
    return status.exists();
  }
  const Descriptor file = open_if_present(stored.path);
  return file && hash_file(file, stored.path) != stored.digest;
}

bool is_unsound(const std::string& blob, const std::unordered_set<std::string>& damaged) {
  return damaged.contains(blob) || !status_if_present(blob).exists();
}

/// Adds the problems of one results file to the report. If it has any, returns the records that are sound.
std::optional<std::vector<RunRecord>> check_results(const StoreLayout& layout, const Digest& key,
                                                    const std::unordered_set<std::string>& damaged,
                                                    FsckReport& report) {
  const std::string path = layout.results({key});
  const std::optional<std::vector<RunRecord>> records = read_results(path);
  if (!records && !link_status_if_present(path).exists()) {
    return std::nullopt;
  }
  if (!records || records->empty() || records->front().result.storage_key().digest != key) {
    report.problems.push_back(printable(path) + " is damaged");
    return std::vector<RunRecord>();
  }
  std::vector<RunRecord> sound;
  for (const RunRecord& record : *records) {
    ++report.results;
    const size_t lost = std::ranges::count_if(blobs_of(record, layout), [&](const Digest& digest) {
      return is_unsound(layout.blob(digest), damaged);
    });
    if (lost == 0) {
      sound.push_back(record);
    } else {
      report.problems.push_back(fmt::format("a result of {} has {} missing or damaged",
                                            printable(record.label), counted(lost, "file")));
    }
  }
  return sound.size() < records->size() ? std::optional(sound) : std::nullopt;
}

KeptVersion check_kept(const StoreLayout& layout, const std::string& path,
                       const std::unordered_set<std::string>& damaged) {
  const auto blobs = unseal<std::vector<Digest>>(read_if_present(path).value_or(""));
  KeptVersion kept{std::string(file_name(path)), blobs.value_or(std::vector<Digest>()), {}, !blobs};
  std::ranges::copy_if(kept.blobs, std::back_inserter(kept.unsound),
                       [&](const Digest& digest) { return is_unsound(layout.blob(digest), damaged); });
  return kept;
}

/// The files of a folder of the store, without the drafts of those that are being replaced.
Strings files_in(const std::string& area) {
  Strings paths;
  for (const FolderEntry& entry : list_folder(area)) {
    if (!contains(entry.name, ".")) {
      paths.push_back(join_path(area, entry.name));
    }
  }
  return paths;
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
  parallel_for(files.size(), 4, [&](size_t i) {
    throw_if_interrupted();
    files[i].suspect = unless_failed([&] { return is_damaged(files[i]); }).value_or(true);
  });

  const FileLock lock = layout.lock_contents(repair ? FileLock::Mode::Exclusive : FileLock::Mode::Shared);
  const auto noting_read_error = [&](const std::function<void()>& read) {
    throw_if_interrupted();
    try {
      read();
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Interrupted) {
        throw;
      }
      report.read_errors.emplace_back(error.what());
    }
  };
  std::unordered_set<std::string> damaged;
  for (const StoredFile& file : files) {
    noting_read_error([&] {
      if (file.suspect && is_damaged(file)) {
        damaged.insert(file.path);
        report.problems.push_back(printable(file.path) + " is damaged");
      }
    });
  }

  size_t steps = 0;
  layout.for_each("results", [&](const Digest& key, const std::string& path) {
    std::optional<std::vector<RunRecord>> sound;
    noting_read_error([&] { sound = check_results(layout, key, damaged, report); });
    if (repair && sound && sound->empty()) {
      steps += remove_tree(path) ? 1 : 0;
    } else if (repair && sound) {
      replace_file(path, seal(*sound));
      ++steps;
    }
  });
  for (const std::string& path : files_in(layout.area("versions"))) {
    noting_read_error([&] {
      if (sha256_of(read_if_present(path).value_or("")) != file_name(path)) {
        damaged.insert(path);
        report.problems.push_back(printable(path) + " is damaged");
      }
    });
  }
  for (const std::string& path : files_in(layout.area("registered"))) {
    noting_read_error([&] {
      if (report.kept.emplace_back(check_kept(layout, path, damaged)).is_damaged) {
        const bool is_data = file_name(path).starts_with(kKeptDataPrefix);
        report.problems.push_back(printable(path) + " is damaged" +
                                  (is_data ? "" : "; `mlbuild model get` of its version writes it anew"));
      }
    });
  }
  sort_unique(report.read_errors);

  if (repair) {
    for (const KeptVersion& kept : report.kept) {
      std::ranges::for_each(kept.unsound, [&](const Digest& digest) { damaged.erase(layout.blob(digest)); });
    }
    for (const std::string& path : damaged) {
      if (remove_tree(path)) {
        report.repairs.push_back("removed the damaged file " + printable(path));
      }
    }
    if (steps > 0) {
      report.repairs.push_back(fmt::format(
          "removed the damaged results of {}, which will run again when needed", counted(steps, "step")));
    }
  }
  return report;
}

}  // namespace mlbuild
