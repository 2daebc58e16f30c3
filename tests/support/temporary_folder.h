#pragma once

#include <string>
#include <string_view>

#include "base/text.h"
#include "os/fs/scratch_folder.h"

namespace mlbuild::test {

/// A new, empty folder that goes away at the end of the test.
class TemporaryFolder {
 public:
  TemporaryFolder();

  /// Absolute, and free of links.
  const std::string& path() const { return guard_.path(); }
  std::string path(std::string_view name) const;

  /// Makes the folders above the file too. Returns its path.
  std::string write(std::string_view name, std::string_view bytes, unsigned mode = 0644) const;

 private:
  RemovalGuard guard_;
};

/// Writes a file in place, with exactly this mode, and makes the folders above it.
void put_file(const std::string& path, std::string_view bytes, unsigned mode = 0644);

/// The paths from `folder` of the regular files below it, sorted. Follows no link.
Strings files_below(const std::string& folder);

}  // namespace mlbuild::test
