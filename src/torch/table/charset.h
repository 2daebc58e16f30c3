#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mlbuild::trainer {

/// A text file's bytes as UTF-8, without a byte-order mark. `encoding` is one of iconv's names. Without it
/// the bytes must be UTF-8, or UTF-16 with a byte-order mark.
std::string decode_text(std::string_view bytes, const std::optional<std::string>& encoding,
                        const std::string& file_name);

}  // namespace mlbuild::trainer
