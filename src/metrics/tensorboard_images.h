#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mlbuild {

struct LoggedImage {
  std::string tag;
  int64_t step = 0;
  size_t offset = 0;  ///< Where the file has its encoded bytes.
  size_t size = 0;
};

/// The images in a file of TensorBoard's events, as far as that is whole.
std::vector<LoggedImage> tensorboard_images(std::string_view bytes);

}  // namespace mlbuild
