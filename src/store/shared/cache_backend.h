#pragma once

#include <memory>
#include <string>

#include "os/fs/scratch_folder.h"
#include "os/net/http.h"

namespace mlbuild {

struct RemoteFile {
  std::string name;
  std::optional<uint64_t> size;  ///< Unset if any will do.

  auto operator<=>(const RemoteFile&) const = default;
};

/// Named files somewhere else: `cas/SHA256` and `ac/KEY`. Thread-safe. What may pass is retried, and other
/// trouble is thrown, in words that hold no credential.
class CacheBackend {
 public:
  /// A file, http, https, s3, gs or az URL, or a folder. A relative one starts at `top`.
  static std::unique_ptr<CacheBackend> open(const std::string& url, const std::string& top,
                                            ScratchFolder& scratch);

  virtual ~CacheBackend() = default;

  /// A file of another size does not count.
  virtual bool has(const RemoteFile& file) = 0;
  /// Says whether it is there. `path` must not exist.
  virtual bool get(const std::string& name, const std::string& path, const TransferProgress& progress) = 0;
  virtual void put(const std::string& name, const std::string& path, const TransferProgress& progress) = 0;

  /// The names of those of a sorted list of files that it lacks.
  virtual Strings missing(const std::vector<RemoteFile>& files);
};

}  // namespace mlbuild
