#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/array.h"
#include "step/files.h"
#include "step/params.h"

namespace mlbuild::trainer {

struct PipelineOptions {
  /// Channels, height and width.
  Shape shape;
  int threads = 1;
  /// Whether a broken image is logged and left out, rather than an error.
  bool skip_broken = false;
  std::vector<std::string> skip_extensions;

  static PipelineOptions from(const Params& params, const Shape& shape);
};

/// Takes some images' names, and their bytes by image, channel, row and column.
using ImageChunkVisitor = std::function<void(const std::vector<std::string>& names, const Array& images)>;

/// Decodes and resizes a collection's images on several threads, holding only a chunk at a time.
/// `visit` runs on the calling thread, and sees the same chunks whatever the number of threads.
/// A collection without a readable image is an error. Returns the names of the broken images that were
/// skipped.
std::vector<std::string> prepare_images(const fs::path& source, const PipelineOptions& options,
                                        const ImageChunkVisitor& visit);

}  // namespace mlbuild::trainer
