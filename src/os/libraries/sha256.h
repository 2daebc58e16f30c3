#pragma once

#include <string>

#include "os/fs/descriptor.h"

namespace mlbuild {

/// The SHA-256 of a file of any size, in lowercase hexadecimal.
std::string sha256_of_file(const std::string& path);
std::string sha256_of(std::string_view bytes);

/// Of all that `read` gives to its sink.
std::string sha256_of_chunks(const std::function<void(const ByteSink&)>& read);

/// Whether it is written as those give it.
inline bool is_sha256(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace mlbuild
