#include "image/decode.h"

// jpeglib.h uses FILE and size_t without including their header.
#include <cstdio>

#include <jpeglib.h>
#include <png.h>

#include <jerror.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "step/error.h"

// Both libraries report a failure through a callback that must not return. These throw, and the
// readers' destructors free the libraries' state.
namespace mlbuild::trainer {
namespace {

constexpr int kFull = 255;

[[noreturn]] void fail_jpeg(j_common_ptr state) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  state->err->format_message(state, message.data());
  throw Error("{}", message.data());
}

/// libjpeg fills in missing pixels with grey and only warns. Its other warnings leave the picture whole.
void on_jpeg_message(j_common_ptr state, int /*level*/) {
  const int code = state->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
      code == JWRN_MUST_RESYNC) {
    fail_jpeg(state);
  }
}

class JpegReader {
 public:
  JpegReader() {
    state_.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail_jpeg;
    errors_.emit_message = on_jpeg_message;
    jpeg_create_decompress(&state_);
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&state_); }

  Image read(std::string_view bytes, int64_t wanted_size) {
    jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&state_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&state_, TRUE);
    const bool has_inks = state_.jpeg_color_space == JCS_CMYK || state_.jpeg_color_space == JCS_YCCK;
    state_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    reduce_towards(wanted_size);
    jpeg_calc_output_dimensions(&state_);

    Image image(state_.output_width, state_.output_height);
    std::vector<uint8_t> inks(has_inks ? 4 * image.width : 0);
    jpeg_start_decompress(&state_);
    for (int64_t y = 0; y < image.height; ++y) {
      JSAMPROW row = has_inks ? inks.data() : image.at(0, y);
      jpeg_read_scanlines(&state_, &row, 1);
      inks_to_colours(inks, image.at(0, y));
    }
    return turn_upright(std::move(image), exif());
  }

 private:
  void reduce_towards(int64_t wanted_size) {
    constexpr unsigned kMostReduction = 8;
    const int64_t shorter = std::min(state_.image_width, state_.image_height);
    state_.scale_num = 1;
    state_.scale_denom = 1;
    while (state_.scale_denom < kMostReduction && shorter / (2 * state_.scale_denom) / 2 >= wanted_size) {
      state_.scale_denom *= 2;
    }
  }

  void inks_to_colours(const std::vector<uint8_t>& inks, uint8_t* colours) const {
    // Adobe's programs store each ink inverted.
    const auto paper = [&](size_t index) {
      return state_.saw_Adobe_marker != 0 ? inks[index] : kFull - inks[index];
    };
    for (size_t pixel = 0; pixel < inks.size(); pixel += 4) {
      for (size_t channel = 0; channel < Image::kChannels; ++channel) {
        *colours++ = static_cast<uint8_t>((paper(pixel + channel) * paper(pixel + 3) + kFull / 2) / kFull);
      }
    }
  }

  std::string_view exif() const {
    constexpr std::string_view kSignature("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr marker = state_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kSignature)) {
        return data.substr(kSignature.size());
      }
    }
    return {};
  }

  jpeg_error_mgr errors_{};
  jpeg_decompress_struct state_{};
};

class PngReader {
 public:
  PngReader()
      : state_(png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, ignore_warning)),
        info_(png_create_info_struct(state_)) {
    if (info_ == nullptr) {
      throw std::bad_alloc();
    }
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&state_, &info_, nullptr); }

  Image read(std::string_view bytes) {
    png_set_read_fn(state_, &bytes, supply);
    png_read_info(state_, info_);
    Image image(png_get_image_width(state_, info_), png_get_image_height(state_, info_));
    const std::vector<uint8_t> rgba = read_rgba(image.width, image.height);

    uint8_t* colours = image.pixels.data();
    for (size_t pixel = 0; pixel < rgba.size(); pixel += 4) {
      const int alpha = rgba[pixel + 3];
      for (size_t channel = 0; channel < Image::kChannels; ++channel) {
        *colours++ =
            static_cast<uint8_t>((rgba[pixel + channel] * alpha + kFull / 2) / kFull + kFull - alpha);
      }
    }
    png_uint_32 exif_size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(state_, info_, &exif_size, &exif);
    return turn_upright(std::move(image), {reinterpret_cast<const char*>(exif), exif_size});
  }

 private:
  [[noreturn]] static void fail(png_structp /*state*/, png_const_charp message) {
    throw Error("{}", message);
  }
  static void ignore_warning(png_structp /*state*/, png_const_charp /*message*/) {}

  static void supply(png_structp state, png_bytep destination, size_t size) {
    auto& unread = *static_cast<std::string_view*>(png_get_io_ptr(state));
    if (size > unread.size()) {
      throw Error("the PNG data is cut short");
    }
    std::memcpy(destination, unread.data(), size);
    unread.remove_prefix(size);
  }

  std::vector<uint8_t> read_rgba(int64_t width, int64_t height) {
    png_set_expand(state_);
    png_set_scale_16(state_);
    png_set_gray_to_rgb(state_);
    png_set_add_alpha(state_, kFull, PNG_FILLER_AFTER);
    png_set_interlace_handling(state_);
    png_read_update_info(state_, info_);

    std::vector<uint8_t> rgba(4 * width * height);
    std::vector<png_bytep> rows(height);
    for (int64_t y = 0; y < height; ++y) {
      rows[y] = rgba.data() + 4 * width * y;
    }
    png_read_image(state_, rows.data());
    png_read_end(state_, info_);
    return rgba;
  }

  png_structp state_;
  png_infop info_;
};

}  // namespace

bool is_jpeg(std::string_view bytes) {
  return bytes.starts_with("\xFF\xD8");
}

bool is_png(std::string_view bytes) {
  return bytes.starts_with("\x89PNG");
}

Image decode_image(std::string_view bytes, int64_t wanted_size) {
  if (is_jpeg(bytes)) {
    return JpegReader().read(bytes, wanted_size);
  }
  if (is_png(bytes)) {
    return PngReader().read(bytes);
  }
  throw Error("{}", bytes.empty() ? "the file is empty" : "it is neither a JPEG nor a PNG");
}

}  // namespace mlbuild::trainer
