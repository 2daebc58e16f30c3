#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/digest.h"

namespace mlbuild {

/// Gives the bytes of a small stored file; nothing if it is large, or no longer kept.
using BlobReader = std::function<std::optional<std::string>(const Digest&)>;

}  // namespace mlbuild
