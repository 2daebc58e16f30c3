#include "made_data.h"

#include <cstdio>

#include <fmt/format.h>
#include <jpeglib.h>
#include <png.h>

#include <algorithm>
#include <cstdlib>
#include <random>

namespace mlbuild::test {
namespace {

void write_band_files(const TestWorkspace& ws, const std::string& part, uint32_t count) {
  constexpr uint32_t kSide = 8;
  std::mt19937 random(count);
  std::string pixels;
  std::string labels;
  for (uint32_t image = 0; image < count; ++image) {
    const uint32_t label = image % 3;
    labels += static_cast<char>(label);
    for (uint32_t pixel = 0; pixel < kSide * kSide; ++pixel) {
      const bool in_band = pixel / kSide / 3 == label;
      pixels += static_cast<char>(random() % 128 + (in_band ? 127 : 0));
    }
  }
  ws.write(part + "-images", idx_file({count, kSide, kSide}, pixels));
  ws.write(part + "-labels", idx_file({count}, labels));
}

}  // namespace

std::string idx_file(const std::vector<uint32_t>& shape, const std::string& values) {
  std::string bytes = {0, 0, 8, static_cast<char>(shape.size())};
  for (const uint32_t extent : shape) {
    for (const int shift : {24, 16, 8, 0}) {
      bytes += static_cast<char>(extent >> shift);
    }
  }
  return bytes + values;
}

std::string write_bands(const TestWorkspace& ws, uint32_t training_images) {
  write_band_files(ws, "train", training_images);
  write_band_files(ws, "test", 90);
  return rule_target("bands", "idx_dataset",
                     R"(train_images = "train-images", train_labels = "train-labels", )"
                     R"(test_images = "test-images", test_labels = "test-labels")",
                     R"(classes = ["top", "middle", "bottom"])");
}

std::string shop_table(int rows) {
  const std::array<std::string, 3> colours = {"red", "green", "blue"};
  std::mt19937 random(rows);
  std::string text = "size,colour,price,big\n";
  for (int row = 0; row < rows; ++row) {
    const double size = static_cast<double>(random() % 400) / 10;
    const size_t colour = random() % colours.size();
    const double price = 2 * size + 20 * static_cast<double>(colour);
    text += fmt::format("{},{},{},{}\n", size, colours[colour], price, price > 60 ? "yes" : "no");
  }
  return text;
}

trainer::Image filled_image(int64_t width, int64_t height, Colour colour) {
  trainer::Image image(width, height);
  for (size_t index = 0; index < image.pixels.size(); ++index) {
    image.pixels[index] = colour[index % colour.size()];
  }
  return image;
}

std::string png_file(const trainer::Image& image) {
  png_image header{};
  header.version = PNG_IMAGE_VERSION;
  header.width = image.width;
  header.height = image.height;
  header.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = 2 * image.pixels.size() + 1024;
  std::string bytes(size, '\0');
  REQUIRE(png_image_write_to_memory(&header, bytes.data(), &size, 0, image.pixels.data(), 0, nullptr) != 0);
  return bytes.substr(0, size);
}

std::string jpeg_file(const trainer::Image& image, int orientation) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct state{};
  state.err = jpeg_std_error(&errors);
  jpeg_create_compress(&state);
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&state, &buffer, &size);
  state.image_width = image.width;
  state.image_height = image.height;
  state.input_components = 3;
  state.in_color_space = JCS_RGB;
  jpeg_set_defaults(&state);
  jpeg_start_compress(&state, TRUE);
  if (orientation != 0) {
    std::string exif("Exif\0\0MM\0\x2A\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0?\0\0\0\0\0\0", 32);
    exif[exif.find('?')] = static_cast<char>(orientation);
    jpeg_write_marker(&state, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()), exif.size());
  }
  for (int64_t y = 0; y < image.height; ++y) {
    auto* row = const_cast<uint8_t*>(image.at(0, y));
    jpeg_write_scanlines(&state, &row, 1);
  }
  jpeg_finish_compress(&state);
  jpeg_destroy_compress(&state);
  std::string bytes(reinterpret_cast<const char*>(buffer), size);
  std::free(buffer);
  return bytes;
}

void write_photos(const TestWorkspace& ws, const std::string& pattern, int count) {
  for (int number = 0; number < count; ++number) {
    const auto strong = static_cast<uint8_t>(150 + 5 * number);
    const auto weak = static_cast<uint8_t>(3 * number);
    ws.write(fmt::format(fmt::runtime(pattern), "red", number) + ".png",
             png_file(filled_image(40 + number, 36, {strong, weak, weak})));
    ws.write(fmt::format(fmt::runtime(pattern), "blue", number) + ".JPG",
             jpeg_file(filled_image(36, 40 + number, {weak, weak, strong})));
  }
}

std::string rule_target(const std::string& name, const std::string& rule, const std::string& inputs,
                        const std::string& params) {
  return fmt::format("[{}]\nrule = \"{}\"\ninputs = {{ {} }}\nparams = {{ {} }}\n", name, rule, inputs,
                     params);
}

}  // namespace mlbuild::test
