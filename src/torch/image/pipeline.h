#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/array.h"
#include "step/files.h"
#include "step/params.h"

namespace mlbuild::trainer {

/// Takes some images' names, and their bytes by image, channel, row and column.
using ImageChunkVisitor = std::function<void(const std::vector<std::string>& names, const Array& images)>;

/// Decodes and resizes a collection's images on several threads, holding only a chunk at a time.
/// `visit` runs on the calling thread, and sees the same chunks whatever the number of threads.
/// `shape` is channels, height and width. A collection without a readable image is an error. Returns the
/// names of the images that the param skip_broken left out.
std::vector<std::string> prepare_images(const fs::path& source, const Shape& shape, const Params& params,
                                        const ImageChunkVisitor& visit);

}  // namespace mlbuild::trainer
