#pragma once

#include <string>

#include "data/array.h"
#include "step/files.h"

namespace mlbuild::trainer {

/// A file's bytes, unpacked first if it is gzipped. The shape is left empty.
Array read_input_file(const fs::path& path);

/// At most the first `size` of those bytes.
std::string read_input_start(const fs::path& path, unsigned size);

}  // namespace mlbuild::trainer
