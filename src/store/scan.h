#pragma once

#include <functional>
#include <memory>
#include <string>

#include "action/content.h"
#include "base/text.h"
#include "store/file_digests.h"

namespace mlbuild {

/// A file or folder as it was when it was read.
struct Scan {
  Content content;  ///< Of kind None if there was nothing at the path.
  std::shared_ptr<const Tree> tree;

  /// Differs after any write to it or in it, even one that was undone; but also after a new hard link.
  Digest stamp;

  /// A stamp for its files and for its folders, without modes and ctimes. Only a write whose mtime was put
  /// back leaves them as they were.
  Digest write_stamp;
  Digest folder_stamp;

  // The lists are shared as `tree` is, since each share of an `each` has a copy of the scan. Null for none.
  std::shared_ptr<const Strings> links;     ///< The entries of `tree` that are links on the disk. Sorted.
  std::shared_ptr<const Strings> left_out;  ///< The entries that are on the disk and not in `tree`.

  bool is_stable = false;  ///< For a folder: whether any later write in it is sure to change `stamp`.

  static auto fields(auto& self) {
    return std::tie(self.content, self.tree, self.stamp, self.write_stamp, self.folder_stamp, self.links,
                    self.left_out, self.is_stable);
  }
};

/// A link counts as what it points to. What `is_never_a_source` is left out, as are sockets and pipes.
Scan scan_source(const std::string& path, FileDigests& digests);

/// Links are kept as links. Throws for a socket, pipe or device.
Scan scan_output(const std::string& path, FileDigests& digests);

/// What `scan_output` would find. For a large folder that is as it was, that takes only a look at each
/// status.
Content output_content(const std::string& path, FileDigests& digests);

}  // namespace mlbuild
