#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "os/fs/descriptor.h"

namespace mlbuild {

/// Writes files, and all the files in folders, to the disk. They lie on one filesystem, and may be moved once
/// this is made. Follows no link.
class Sync {
 public:
  explicit Sync(const Strings& paths);

  /// Returns when their bytes are there.
  void run() const;

 private:
  Strings names_;
  std::vector<Descriptor> files_;
  bool is_of_filesystem_ = false;
};

inline void sync_files(const std::string& path) {
  Sync({path}).run();
}

}  // namespace mlbuild
