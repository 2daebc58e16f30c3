#pragma once

#include "data/array.h"
#include "step/files.h"

// The IDX files of MNIST and its relatives, gzipped or not.
namespace mlbuild::trainer {

bool is_idx_file(const fs::path& path);

/// Bytes by image, channel, row and column, with one channel.
Array read_idx_images(const fs::path& path);

std::vector<int64_t> read_idx_labels(const fs::path& path);

}  // namespace mlbuild::trainer
