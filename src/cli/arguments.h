#pragma once

#include "base/text.h"

namespace mlbuild::cli {

/// Reads the command line, without the program's name, and does what it says. Returns the exit status.
int run_command_line(const Strings& words);

}  // namespace mlbuild::cli
