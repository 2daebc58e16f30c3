#pragma once

#include <string>

namespace mlbuild::test {

/// $MLBUILD, or else the program that was built beside the tests.
std::string mlbuild_program();

/// The top of this repository.
std::string source_folder();

/// The C++ compiler that built the tests.
std::string compiler_program();

}  // namespace mlbuild::test
