#pragma once

#include <string_view>

#include "image/image.h"

namespace mlbuild::trainer {

/// By the first bytes of a file.
bool is_jpeg(std::string_view bytes);
bool is_png(std::string_view bytes);

/// Decodes a JPEG or a PNG of any colour type, known by its content, and turns it upright. What is
/// transparent becomes white. A large JPEG may come out reduced, but to no less than twice
/// `wanted_size` on its shorter side. Errors give the cause, and leave the file's name to the caller.
/// Safe to call from several threads.
Image decode_image(std::string_view bytes, int64_t wanted_size);

}  // namespace mlbuild::trainer
