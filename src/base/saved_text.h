#pragma once

#include <string>

namespace mlbuild {

/// A text file as editors save it, in UTF-8 without a byte order mark and with plain line ends.
std::string plain_text(std::string bytes);

}  // namespace mlbuild
