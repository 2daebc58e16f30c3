#pragma once

#include <string>
#include "base/text.h"

namespace mlbuild::test {

/// $MLBUILD, or else the program that was built beside the tests.
std::string mlbuild_program();

/// The installations of that program and of the compiler, whose libraries it loads, and this repository.
Strings needed_folders();

/// The top of this repository.
std::string source_folder();

/// The C++ compiler that built the tests.
std::string compiler_program();

}  // namespace mlbuild::test
