#pragma once

#include <memory>
#include <string>

#include "graph/content.h"
#include "store/file_digests.h"

namespace mlbuild {

/// A file or folder as it was when it was read.
struct Scan {
  Content content;  ///< Of kind None if there was nothing at the path.
  std::shared_ptr<const Tree> tree;

  /// Differs after any write to it or in it, even one that was undone.
  Digest stamp;

  /// Whether mounting the path would show just what `tree` lists: no link was followed and nothing left out.
  bool mountable = true;
};

/// A file's stamp.
Digest stamp_of(const FileStatus& status);

/// A link counts as what it points to. Git's and mlbuild's own folders are left out, as are sockets and
/// pipes.
Scan scan_source(const std::string& path, FileDigests& digests);

/// Whether a source has not been written to since it was scanned. Never throws.
bool is_unchanged(const std::string& path, const Scan& scan, FileDigests& digests);

/// Links are kept as links. Throws for a socket, pipe or device.
Scan scan_output(const std::string& path, FileDigests& digests);

}  // namespace mlbuild
