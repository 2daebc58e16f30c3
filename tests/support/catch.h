#pragma once

// Catch2 version 2 or 3.

#if MLBUILD_CATCH_VERSION >= 3
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <string>
#include <string_view>

namespace mlbuild::test {

void check_mention(std::string_view text, std::string_view part, bool wanted, const char* file, int line);

/// Fails the test if MLBUILD_TEST_ALLOWED_SKIPS names a file, and the reason starts with none of its lines.
void require_allowed_skip(const std::string& reason);

inline void skip_test(const std::string& reason) {
  require_allowed_skip(reason);
#if MLBUILD_CATCH_VERSION >= 3
  SKIP(reason);
#else
  // The exception ends the test and records no failure. CTest looks for the word.
  WARN("SKIPPED: " << reason);
  throw Catch::TestFailureException();
#endif
}

}  // namespace mlbuild::test

/// Ends a test, and reports it as skipped if that is allowed.
#undef SKIP
#define SKIP(reason) ::mlbuild::test::skip_test(reason)

/// Checks that `text` contains `part`, or does not, and shows both if it is otherwise.
#define CHECK_MENTIONS(text, part) ::mlbuild::test::check_mention(text, part, true, __FILE__, __LINE__)
#define CHECK_OMITS(text, part) ::mlbuild::test::check_mention(text, part, false, __FILE__, __LINE__)
