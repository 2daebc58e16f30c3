#include "base/parallel.h"

#include <stdexcept>
#include <vector>

#include "base/lazy.h"
#include "support/catch.h"

namespace mlbuild::test {
namespace {

TEST_CASE("parallel work visits each index once") {
  for (const size_t count : {0, 1, 7, 1000}) {
    std::vector<int> visits(count);
    parallel_for(count, 3, [&](size_t i) { ++visits[i]; });
    CHECK(visits == std::vector<int>(count, 1));
  }
}

TEST_CASE("of several failures in parallel work, that of the lowest index is thrown") {
  for (int round = 0; round < 50; ++round) {
    std::string thrown;
    try {
      parallel_for(1000, 1, [](size_t i) {
        if (i >= 400) {
          throw std::runtime_error(std::to_string(i));
        }
      });
    } catch (const std::runtime_error& error) {
      thrown = error.what();
    }
    REQUIRE(thrown == "400");
  }
}

TEST_CASE("a lazy value is made once from any thread, and again after a failure") {
  int attempts = 0;
  const Lazy<int> lazy([&] {
    if (++attempts == 1) {
      throw std::runtime_error("not yet");
    }
    return attempts;
  });
  CHECK_THROWS(lazy.get());
  parallel_for(100, 1, [&](size_t) { lazy.get(); });
  CHECK(lazy.get() == 2);
}

}  // namespace
}  // namespace mlbuild::test
