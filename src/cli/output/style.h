#pragma once

#include <string>
#include <string_view>

namespace mlbuild::cli {

enum class Colour { Faint = 2, Red = 31, Green = 32, Yellow = 33, Cyan = 36 };

/// Whether standard error is a terminal that can redraw lines.
bool is_live_terminal();

/// `text` for standard error: coloured on a terminal, unless NO_COLOR is set.
std::string paint(std::string_view text, Colour colour);

}  // namespace mlbuild::cli
