#pragma once

#include <string>

#include "base/text.h"

namespace mlbuild {

/// Which tensors of two safetensors files differ, and by how much. Empty if either is not such a file.
Strings tensor_differences(const std::string& before, const std::string& now);

}  // namespace mlbuild
