#pragma once

#include <span>
#include <string_view>

namespace mlbuild {

/// A text file that the build compiled into the program, with `mlbuild_embed`.
struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

using EmbeddedFiles = std::span<const EmbeddedFile>;

}  // namespace mlbuild
