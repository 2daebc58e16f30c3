#include "image/image.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

constexpr int64_t kMostPixels = 400'000'000;
constexpr uint32_t kUpright = 1;

/// The orientation tag of the first directory. Damaged EXIF data counts as upright, as it does in viewers.
uint32_t exif_orientation(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr size_t kEntrySize = 12;
  constexpr size_t kValueOffset = 8;
  const bool big_endian = exif.starts_with("MM");
  const auto read = [&](size_t offset, size_t size) {
    uint32_t value = 0;
    for (size_t index = 0; index < size && offset + size <= exif.size(); ++index) {
      value = value << 8 | static_cast<uint8_t>(exif[offset + (big_endian ? index : size - 1 - index)]);
    }
    return value;
  };
  const size_t directory = read(4, 4);
  for (size_t index = 0; index < read(directory, 2); ++index) {
    const size_t entry = directory + 2 + index * kEntrySize;
    if (read(entry, 2) == kOrientationTag) {
      return read(entry + kValueOffset, 2);
    }
  }
  return kUpright;
}

/// The source pixels that make one result pixel along an axis, from `first` on, with weights that sum to 1.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

std::vector<Taps> triangle_filter(int64_t source_size, int64_t result_size, double scale) {
  const double start = (static_cast<double>(source_size) - static_cast<double>(result_size) * scale) / 2;
  const double radius = std::max(scale, 1.0);
  std::vector<Taps> filter(result_size);
  for (int64_t index = 0; index < result_size; ++index) {
    const double centre = start + (static_cast<double>(index) + 0.5) * scale;
    Taps& taps = filter[index];
    taps.first = std::max<int64_t>(std::llround(centre - radius), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + radius), source_size);
    float total = 0;
    for (int64_t source = taps.first; source < end; ++source) {
      const double distance = std::abs(static_cast<double>(source) + 0.5 - centre) / radius;
      total += taps.weights.emplace_back(static_cast<float>(std::max(1 - distance, 0.0)));
    }
    for (float& weight : taps.weights) {
      weight /= total;
    }
  }
  return filter;
}

uint8_t to_byte(float value) {
  return static_cast<uint8_t>(std::clamp(std::lround(value), 0L, 255L));
}

}  // namespace

Image::Image(int64_t columns, int64_t rows) : width(columns), height(rows) {
  if (width * height > kMostPixels) {
    throw Error("it has {}x{} pixels, and the limit is {} million", width, height, kMostPixels / 1'000'000);
  }
  pixels.resize(width * height * kChannels);
}

Image turn_upright(Image image, std::string_view exif) {
  const uint32_t orientation = exif_orientation(exif);
  if (orientation <= kUpright || orientation > 8) {
    return image;
  }
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image upright = transposed ? Image(image.height, image.width) : Image(image.width, image.height);
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      const uint8_t* source =
          image.at(from_right ? image.width - 1 - x : x, from_bottom ? image.height - 1 - y : y);
      std::copy_n(source, Image::kChannels, transposed ? upright.at(y, x) : upright.at(x, y));
    }
  }
  return upright;
}

std::vector<uint8_t> crop_and_resize(const Image& image, const Shape& shape) {
  const int64_t height = shape[1];
  const int64_t width = shape[2];
  const double scale = std::min(static_cast<double>(image.width) / static_cast<double>(width),
                                static_cast<double>(image.height) / static_cast<double>(height));
  const std::vector<Taps> across = triangle_filter(image.width, width, scale);
  const std::vector<Taps> down = triangle_filter(image.height, height, scale);

  std::vector<uint8_t> result(element_count(shape));
  std::vector<float> line(image.width * Image::kChannels);
  for (int64_t y = 0; y < height; ++y) {
    std::ranges::fill(line, 0.0F);
    int64_t source_row = down[y].first;
    for (const float weight : down[y].weights) {
      const uint8_t* source = image.at(0, source_row++);
      for (size_t index = 0; index < line.size(); ++index) {
        line[index] += weight * static_cast<float>(source[index]);
      }
    }
    for (int64_t x = 0; x < width; ++x) {
      std::array<float, Image::kChannels> colour{};
      const float* source = line.data() + across[x].first * Image::kChannels;
      for (const float weight : across[x].weights) {
        for (float& channel : colour) {
          channel += weight * *source++;
        }
      }
      if (shape[0] == 1) {
        colour[0] = 0.299F * colour[0] + 0.587F * colour[1] + 0.114F * colour[2];
      }
      for (int64_t channel = 0; channel < std::min(shape[0], Image::kChannels); ++channel) {
        result[(channel * height + y) * width + x] = to_byte(colour[channel]);
      }
    }
  }
  return result;
}

}  // namespace mlbuild::trainer
