#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "data/array.h"

namespace mlbuild::trainer {

/// Red, green and blue bytes, by row and then column.
struct Image {
  static constexpr int64_t kChannels = 3;

  int64_t width = 0;
  int64_t height = 0;
  std::vector<uint8_t> pixels;

  /// A black image. Throws if it would be too large to be a photo.
  Image(int64_t columns, int64_t rows);

  uint8_t* at(int64_t x, int64_t y) { return pixels.data() + (y * width + x) * kChannels; }
  const uint8_t* at(int64_t x, int64_t y) const { return pixels.data() + (y * width + x) * kChannels; }
};

/// The image as it is meant to be seen, given its EXIF data from the TIFF header on.
Image turn_upright(Image image, std::string_view exif);

/// The largest centred part with the proportions of `shape`, resized to it with an antialiasing bilinear
/// filter. `shape` is channels (1 for grey, or 3), height and width, and the bytes are in that order.
std::vector<uint8_t> crop_and_resize(const Image& image, const Shape& shape);

}  // namespace mlbuild::trainer
