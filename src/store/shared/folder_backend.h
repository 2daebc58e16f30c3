#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "store/shared/cache_backend.h"

namespace mlbuild {

/// A shared cache in a folder. A file is uploaded as a draft beside its place, and then renamed.
class FolderBackend : public CacheBackend {
 public:
  /// The folder that a path or a file URL names; nothing for any other URL. A relative one starts at `top`.
  static std::optional<std::string> folder_of(const std::string& url, const std::string& top);

  FolderBackend(std::string folder, ScratchFolder& scratch) : folder_(std::move(folder)), scratch_(scratch) {}

  bool has(const RemoteFile& file) override;
  bool get(const std::string& name, const std::string& path, const TransferProgress& progress) override;
  /// The first call also removes old drafts.
  void put(const std::string& name, const std::string& path, const TransferProgress& progress) override;

  /// Removes the drafts that nobody has written to for a day, which killed uploads from other stores left.
  static void remove_old_drafts(const std::string& cache);

 private:
  void require_parent() const;

  std::string folder_;
  ScratchFolder& scratch_;
  std::once_flag swept_;
};

}  // namespace mlbuild
