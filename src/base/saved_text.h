#pragma once

#include <string>

namespace mlbuild {

/// A text file as editors save it, in UTF-8 without a byte order mark and with plain line ends. Broken UTF-16
/// is an error that has `name`.
std::string plain_text(std::string bytes, std::string_view name = "the file");

}  // namespace mlbuild
