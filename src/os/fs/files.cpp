#include "os/fs/files.h"

#include <dirent.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

namespace mlbuild {
namespace {

FileStatus convert(int result, const struct stat& raw) {
  if (result != 0) {
    return {};
  }
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {raw.st_dev,
          raw.st_ino,
          static_cast<uint64_t>(raw.st_size),
          raw.st_mode,
          nanoseconds(raw.st_mtim),
          nanoseconds(raw.st_ctim)};
}

FolderEntry::Type type_of(const dirent64& entry, const Descriptor& folder) {
  const uint64_t mode =
      entry.d_type == DT_UNKNOWN ? link_status_of(entry.d_name, folder.get()).mode : DTTOIF(entry.d_type);
  switch (mode & S_IFMT) {
    case S_IFREG:
      return FolderEntry::Type::File;
    case S_IFDIR:
      return FolderEntry::Type::Folder;
    case S_IFLNK:
      return FolderEntry::Type::Link;
    default:
      return FolderEntry::Type::Other;
  }
}

/// Most comparisons are settled by a name's first bytes as one number, and no name moves until the end.
void sort_by_name(std::vector<FolderEntry>& entries) {
  using Key = std::pair<uint64_t, FolderEntry*>;
  std::vector<Key> keys;
  keys.reserve(entries.size());
  for (FolderEntry& entry : entries) {
    uint64_t start = 0;
    std::memcpy(&start, entry.name.data(), std::min(entry.name.size(), sizeof(start)));
    keys.emplace_back(be64toh(start), &entry);
  }
  std::ranges::sort(keys, [](const Key& left, const Key& right) {
    return left.first != right.first ? left.first < right.first : left.second->name < right.second->name;
  });
  entries = transformed(keys, [](const Key& key) { return std::move(*key.second); });
}

bool remove_folder(int parent, const std::string& name) {
  if (unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0 || errno == ENOENT) {
    return true;
  }
  const FileStatus status = link_status_of(name, parent);
  if (status.is_folder() && (status.mode & 0700) != 0700) {
    fchmodat(parent, name.c_str(), 0700, 0);
  }
  const Descriptor folder(openat(parent, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!folder) {
    return false;
  }
  for (const FolderEntry& entry : list_folder(folder, name)) {
    if (entry.type == FolderEntry::Type::Folder) {
      remove_folder(folder.get(), entry.name);
    } else {
      unlinkat(folder.get(), entry.name.c_str(), 0);
    }
  }
  return unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0;
}

}  // namespace

FileStatus status_of(const std::string& path, int folder) {
  struct stat raw{};
  const int result = fstatat(folder, path.c_str(), &raw, 0);
  return convert(result, raw);
}

FileStatus link_status_of(const std::string& path, int folder) {
  struct stat raw{};
  const int result = fstatat(folder, path.c_str(), &raw, AT_SYMLINK_NOFOLLOW);
  return convert(result, raw);
}

FileStatus status_of(const Descriptor& file) {
  struct stat raw{};
  const int result = fstat(file.get(), &raw);
  return convert(result, raw);
}

std::vector<FolderEntry> list_folder(const std::string& path) {
  const Descriptor folder = try_open(path, O_RDONLY | O_DIRECTORY);
  if (!folder && (errno == ENOENT || errno == ENOTDIR)) {
    return {};
  }
  if (!folder) {
    throw system_failure("list", path);
  }
  return list_folder(folder, path);
}

std::vector<FolderEntry> list_folder(const Descriptor& folder, std::string_view name, FolderOrder order) {
  constexpr size_t kBufferSize = 32 * 1024;
  alignas(dirent64) static thread_local std::array<char, kBufferSize> buffer;
  std::vector<FolderEntry> entries;
  while (const ssize_t size = syscall(SYS_getdents64, folder.get(), buffer.data(), buffer.size())) {
    if (size < 0 && errno == ENOENT) {
      break;  // The folder was removed while it was open.
    }
    if (size < 0) {
      throw system_failure("list", name);
    }
    for (ssize_t at = 0; at < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(buffer.data() + at);
      const std::string_view entry_name = entry.d_name;
      if (entry_name != "." && entry_name != "..") {
        entries.push_back({std::string(entry_name), type_of(entry, folder)});
      }
      at += entry.d_reclen;
    }
  }
  if (order == FolderOrder::ByName) {
    sort_by_name(entries);
  }
  return entries;
}

std::string read_file(const std::string& path) {
  return read_all(open_file(path, O_RDONLY), path);
}

std::optional<std::string> try_read_file(const std::string& path) {
  const Descriptor file = try_open(path, O_RDONLY | O_NONBLOCK);
  if (!file || !status_of(file).is_file()) {
    return std::nullopt;
  }
  return read_all(file, path);
}

void write_file(const std::string& path, std::string_view bytes, mode_t mode) {
  write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC, mode), bytes, path);
}

void replace_file(const std::string& path, std::string_view bytes) {
  const std::string draft = path + ".draft-" + random_name();
  try {
    write_file(draft, bytes);
    rename_file(draft, path);
  } catch (const Error&) {
    unlink(draft.c_str());
    throw;
  }
}

void copy_file(const std::string& from, const std::string& to, mode_t mode) {
  const Descriptor source = open_file(from, O_RDONLY);
  const Descriptor copy = open_file(to, O_WRONLY | O_CREAT | O_EXCL, mode);
  if (is_sparse(source)) {
    read_chunks(source, from, [&](std::string_view chunk) { write_sparse(copy, chunk, to); });
    return;
  }
  while (copy_file_range(source.get(), nullptr, copy.get(), nullptr, INT_MAX, 0) > 0) {
  }
  // Whatever made the kernel stop, plain reads and writes either finish the copy or name the cause.
  read_chunks(source, from, [&](std::string_view chunk) { write_all(copy, chunk, to); });
}

void make_folders(const std::string& path) {
  if (mkdir(path.c_str(), 0777) == 0) {
    return;
  }
  if (errno == ENOENT && !parent_path(path).empty()) {
    make_folders(std::string(parent_path(path)));
    if (mkdir(path.c_str(), 0777) == 0) {
      return;
    }
  }
  const int code = errno;
  if (!status_of(path).is_folder()) {
    throw system_failure("create the folder", path, code);
  }
}

void make_link(const std::string& target, const std::string& path) {
  if (symlink(target.c_str(), path.c_str()) != 0) {
    throw system_failure("create the link", path);
  }
}

void rename_file(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0) {
    throw system_failure("put in place", to);
  }
}

bool remove_tree(const std::string& path) noexcept {
  if (unlink(path.c_str()) == 0 || errno == ENOENT) {
    return true;
  }
  try {
    return remove_folder(AT_FDCWD, path);
  } catch (const Error&) {
    return false;
  }
}

uint64_t tree_size(const std::string& path) {
  const FileStatus status = link_status_of(path);
  if (!status.is_folder()) {
    return status.size;
  }
  uint64_t size = 0;
  for (const FolderEntry& entry : list_folder(path)) {
    size += tree_size(join_path(path, entry.name));
  }
  return size;
}

bool touch_file(const std::string& path) {
  return utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0;
}

std::string read_link(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  return realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : "";
}

bool leads_above_itself(const std::string& path) {
  return link_status_of(path).is_link() &&
         is_within(real_path(std::string(parent_path(path))), real_path(path));
}

std::string current_folder() {
  std::array<char, PATH_MAX> path;
  if (getcwd(path.data(), path.size()) == nullptr) {
    throw system_failure("find", "the current folder");
  }
  return path.data();
}

std::string absolute_path(const std::string& path) {
  return path_from(current_folder(), path);
}

std::string random_name(size_t digits) {
  std::string name(digits, '\0');
  if (getrandom(name.data(), digits, 0) != static_cast<ssize_t>(digits)) {
    throw system_failure("read", "random bytes");
  }
  for (char& digit : name) {
    digit = "0123456789abcdef"[digit & 15];
  }
  return name;
}

}  // namespace mlbuild
