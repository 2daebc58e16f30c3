#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "os/fs/descriptor.h"

namespace mlbuild {

/// What stat says of a file. Any write to the file changes it, given a later clock tick.
struct FileStatus {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  uint64_t mode = 0;  ///< 0 when there is no such file.
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;

  bool exists() const { return mode != 0; }
  bool is_file() const { return S_ISREG(mode); }
  bool is_folder() const { return S_ISDIR(mode); }
  bool is_link() const { return S_ISLNK(mode); }
  bool is_executable() const { return is_file() && (mode & 0111) != 0; }

  bool operator==(const FileStatus&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.device, self.inode, self.size, self.mode, self.modified_ns, self.changed_ns);
  }
};

/// The status functions never throw: a file that cannot be reached does not exist, and errno says why.
FileStatus status_of(const std::string& path, int folder = AT_FDCWD);
FileStatus link_status_of(const std::string& path, int folder = AT_FDCWD);
FileStatus status_of(const Descriptor& file);

struct FolderEntry {
  enum class Type { File, Folder, Link, Other };
  std::string name;
  Type type = Type::Other;
};

enum class FolderOrder { ByName, Any };

/// The first form sorts by name, and gives nothing for a folder that does not exist.
std::vector<FolderEntry> list_folder(const std::string& path);
std::vector<FolderEntry> list_folder(const Descriptor& folder, std::string_view name,
                                     FolderOrder order = FolderOrder::ByName);

std::string read_file(const std::string& path);
std::optional<std::string> try_read_file(const std::string& path);
void write_file(const std::string& path, std::string_view bytes, mode_t mode = 0666);

/// Readers see the old content or the new, never a part.
void replace_file(const std::string& path, std::string_view bytes);

/// Keeps holes, or else shares the blocks where the filesystem can. `to` must not exist.
void copy_file(const std::string& from, const std::string& to, mode_t mode);

/// With their parents. A folder that exists is fine.
void make_folders(const std::string& path);
void make_link(const std::string& target, const std::string& path);
void rename_file(const std::string& from, const std::string& to);

/// Removes a file or a whole folder, read-only parts too, and follows no link. Says whether it is gone.
bool remove_tree(const std::string& path) noexcept;

/// The bytes in a file, or in all the files of a folder.
uint64_t tree_size(const std::string& path);

/// Sets the modification time to now. Says whether it could.
bool touch_file(const std::string& path);

/// `read_link` and `real_path` give the empty string on failure.
std::string read_link(const std::string& path);
std::string real_path(const std::string& path);

/// Whether a path is a link to a folder that holds it, so that a walk through it would not end.
bool leads_above_itself(const std::string& path);

std::string current_folder();

/// `path` from the current folder, made absolute and normal.
std::string absolute_path(const std::string& path);

/// Random lowercase hexadecimal digits, for names that must not collide.
std::string random_name(size_t digits = 16);

}  // namespace mlbuild
