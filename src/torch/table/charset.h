#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mlbuild::trainer {

/// A text file's bytes as UTF-8, without a byte-order mark. `encoding` is one of iconv's names. Without it
/// the bytes may be UTF-8 or UTF-16, and any others are read as Windows-1252, with a warning.
std::string decode_text(std::string_view bytes, const std::optional<std::string>& encoding,
                        const std::string& file_name);

}  // namespace mlbuild::trainer
