#include "cli/output/style.h"

#include <fmt/format.h>
#include <unistd.h>

#include "os/machine.h"

namespace mlbuild::cli {

bool is_live_terminal() {
  static const bool live = isatty(STDERR_FILENO) != 0 && environment_variable("TERM") != "dumb";
  return live;
}

std::string paint(std::string_view text, Colour colour) {
  static const bool coloured = is_live_terminal() && environment_variable("NO_COLOR").value_or("").empty();
  return coloured ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text) : std::string(text);
}

}  // namespace mlbuild::cli
