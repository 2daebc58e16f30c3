#pragma once

#include <string>
#include <vector>

#include "action/content.h"
#include "os/fs/files.h"
#include "os/fs/journal.h"
#include "os/fs/remembered_listing.h"

namespace mlbuild {

/// Digests files, and remembers each digest for as long as stat says the same. Thread-safe.
class FileDigests {
 public:
  explicit FileDigests(std::string journal) : path_(journal), journal_(std::move(journal)) {}

  const std::string& path() const { return path_; }

  /// The content of the regular file at `path` below `folder`. `status` is what the caller has just
  /// seen of it, and becomes that of the bytes that were read.
  Content of(const std::string& path, FileStatus& status, int folder = AT_FDCWD);

  /// What `list_folder` gives. `status` is what the caller has just seen of the folder.
  std::vector<FolderEntry> entries_of(const Descriptor& folder, const FileStatus& status,
                                      const std::string& path);

  struct FolderMemo {
    Digest stamp;  ///< Of all that it held.
    Content content;
  };

  /// By the folder's own status.
  std::optional<FolderMemo> find_folder(const FileStatus& status);
  void put_folder(const FileStatus& status, const FolderMemo& folder);

  void save() { journal_.save(); }

 private:
  std::string path_;
  Journal journal_;
};

/// Reads the whole file, and shows each chunk to `also`.
Digest hash_file(const Descriptor& file, std::string_view name, const ByteSink& also = {});

/// Copies a file, and says whether the copy has that digest. If not, or if there is no such file,
/// no copy is left. Throws if it cannot be read.
bool copy_checked(const std::string& from, const std::string& to, const Digest& digest, mode_t mode,
                  const ByteSink& also = {});

}  // namespace mlbuild
