#pragma once

#include <string>
#include <string_view>

namespace mlbuild::trainer {

/// A text file's bytes as UTF-8. They may be UTF-8 or UTF-16, with or without a byte-order mark, or
/// Windows-1252. Errors start with `file_name`.
std::string decode_text(std::string_view bytes, const std::string& file_name);

/// Without the spaces at either end, no-break and zero-width ones too.
std::string_view trim(std::string_view text);

/// The form in which text is compared: Latin-1 letters in lower case and with their accents composed,
/// typographic and full-width characters as typed, and each run of white space as one space.
std::string fold(std::string_view text);

/// What column names are compared by: "Trip Miles" and "trip_miles" name the same column.
std::string name_key(std::string_view name);

}  // namespace mlbuild::trainer
