#include "store/file_digests.h"

#include <fmt/format.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "os/fs/optional_file.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

/// A row of the journal, whose key is the device and inode.
struct Memo {
  uint64_t size;
  uint64_t mode;
  Digest stamp;  ///< For a file, its two times.
  Digest digest;

  bool operator==(const Memo&) const = default;
};

std::optional<Memo> find_memo(Journal& journal, const FileStatus& status) {
  const std::optional<std::string_view> row = journal.find({status.device, status.inode});
  if (!row) {
    return std::nullopt;
  }
  Memo memo{};
  std::memcpy(static_cast<void*>(&memo), row->data(), std::min(row->size(), sizeof(memo)));
  return memo;
}

void put_memo(Journal& journal, const FileStatus& status, const Memo& memo) {
  journal.put({status.device, status.inode}, {reinterpret_cast<const char*>(&memo), sizeof(memo)});
}

Memo memo_of(const FileStatus& status, const Digest& digest) {
  const Digest times{static_cast<uint64_t>(status.modified_ns), static_cast<uint64_t>(status.changed_ns)};
  return {status.size, status.mode, times, digest};
}

Content file_content(const Digest& digest, const FileStatus& status) {
  return {status.is_executable() ? Content::Kind::Executable : Content::Kind::File, digest, status.size};
}

}  // namespace

Digest hash_file(const Descriptor& file, std::string_view name, const ByteSink& also) {
  constexpr uint64_t kLongRead = 256 * kMiB;
  Hasher hasher;
  uint64_t size = 0;
  read_chunks(file, name, [&](std::string_view chunk) {
    // Only a long read is cut short: after an interrupt, a step's inputs are still checked for its
    // checkpoint.
    size += chunk.size();
    if (size > kLongRead) {
      throw_if_read_is_interrupted();
    }
    hasher.update(chunk);
    if (also) {
      also(chunk);
    }
  });
  return hasher.finish();
}

Content FileDigests::of(const std::string& path, FileStatus& status, int folder) {
  if (const std::optional<Memo> memo = find_memo(journal_, status);
      memo && *memo == memo_of(status, memo->digest)) {
    return file_content(memo->digest, status);
  }

  constexpr int kAttempts = 3;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const int64_t began = unix_nanoseconds();
    const Descriptor file(openat(folder, path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!file) {
      throw system_failure("read", path);
    }
    const Digest digest = hash_file(file, path);
    // The caller's stat stands for the one before the read: it has the same inode, or this fails.
    const FileStatus before = std::exchange(status, status_of(file));
    if (status != before) {
      continue;
    }
    if (has_stable_status(status, began)) {
      put_memo(journal_, status, memo_of(status, digest));
    }
    return file_content(digest, status);
  }
  throw failure(fmt::format("{} kept changing while it was read", printable(path)),
                "build again when it is complete");
}

std::vector<FolderEntry> FileDigests::entries_of(const Descriptor& folder, const FileStatus& status,
                                                 const std::string& path) {
  return remembered_listing(journal_, {.path = path, .status = status, .fewest_entries = 256},
                            [&] { return list_folder(folder, path); });
}

/// The mode keeps its row from being taken for a file's.
std::optional<FileDigests::FolderMemo> FileDigests::find_folder(const FileStatus& status) {
  const std::optional<Memo> memo = find_memo(journal_, status);
  if (!memo || !status.is_folder() || memo->mode != status.mode) {
    return std::nullopt;
  }
  return FolderMemo{memo->stamp, {Content::Kind::Folder, memo->digest, memo->size}};
}

void FileDigests::put_folder(const FileStatus& status, const FolderMemo& folder) {
  put_memo(journal_, status, {folder.content.size, status.mode, folder.stamp, folder.content.digest});
}

bool copy_checked(const std::string& from, const std::string& to, const Digest& digest, mode_t mode,
                  const ByteSink& also) {
  const Descriptor source = open_if_present(from);
  if (!source) {
    return false;
  }
  const Descriptor copy = open_file(to, O_RDWR | O_CREAT | O_EXCL, mode);
  const uint64_t size = status_of(source).size;
  const bool cloned = size > kMiB && ioctl(copy.get(), FICLONE, source.get()) == 0;
  const bool keeps_holes = size > kMiB && is_sparse(source);
  const auto write = [&](std::string_view chunk) {
    (keeps_holes ? write_sparse : write_all)(copy, chunk, to);
    if (also) {
      also(chunk);
    }
  };
  if ((cloned ? hash_file(copy, to, also) : hash_file(source, from, write)) != digest) {
    unlink(to.c_str());
    return false;
  }
  return true;
}

}  // namespace mlbuild
