#pragma once

#include <memory>
#include <string_view>

#include "step/files.h"

namespace mlbuild::trainer {

struct FileContents {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

/// A file's bytes, unpacked first if it is gzipped.
FileContents read_input_file(const fs::path& path);

/// At most the first `size` of those bytes.
std::string read_input_start(const fs::path& path, unsigned size);

}  // namespace mlbuild::trainer
