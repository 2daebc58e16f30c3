#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "image/image.h"
#include "support/workspace.h"

// Small data that a network can learn, the same on every run.
namespace mlbuild::test {

using Colour = std::array<uint8_t, 3>;

std::string idx_file(const std::vector<uint32_t>& shape, const std::string& values);

/// Writes noisy 8x8 images of three classes, each with a bright band in its own place, as four IDX
/// files. Returns the declaration of `bands`, which prepares them.
std::string write_bands(const TestWorkspace& ws, uint32_t training_images = 300);

/// Columns size, colour, price and big: the price is linear in the size and the colour, and big is
/// whether it is over 60.
std::string shop_table(int rows);

trainer::Image filled_image(int64_t width, int64_t height, Colour colour);
std::string png_file(const trainer::Image& image);
/// With an `orientation`, the file has that EXIF tag.
std::string jpeg_file(const trainer::Image& image, int orientation = 0);

/// Writes `count` reddish PNGs and as many bluish JPEGs. In `pattern`, {0} is the class and {1} a number.
void write_photos(const TestWorkspace& ws, const std::string& pattern, int count);

/// A target of a built-in rule. `inputs` and `params` are the insides of inline tables.
std::string rule_target(const std::string& name, const std::string& rule, const std::string& inputs,
                        const std::string& params = "");

}  // namespace mlbuild::test
