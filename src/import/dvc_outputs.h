#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mlbuild::import {

struct DvcOutput {
  std::string path;              ///< From where the .dvc file's own path starts.
  std::optional<uint64_t> size;  ///< Of all its files, if DVC noted that.
};

/// What a .dvc file tracks.
std::vector<DvcOutput> read_dvc_outputs(const std::string& file);

}  // namespace mlbuild::import
