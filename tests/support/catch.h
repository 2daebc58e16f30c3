#pragma once

// Catch2 version 2 or 3. In both, `SKIP("reason")` ends a test and reports it as skipped.

#if MLBUILD_CATCH_VERSION >= 3
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>

// The exception ends the test and records no failure. CTest looks for the word.
#define SKIP(reason)                     \
  do {                                   \
    WARN("SKIPPED: " << (reason));       \
    throw Catch::TestFailureException(); \
  } while (false)
#endif

#include <string>
#include <string_view>

namespace mlbuild::test {

void check_mention(std::string_view text, std::string_view part, bool wanted, const char* file, int line);

}  // namespace mlbuild::test

/// Checks that `text` contains `part`, or does not, and shows both if it is otherwise.
#define CHECK_MENTIONS(text, part) ::mlbuild::test::check_mention(text, part, true, __FILE__, __LINE__)
#define CHECK_OMITS(text, part) ::mlbuild::test::check_mention(text, part, false, __FILE__, __LINE__)
