#include <algorithm>
#include <random>

#include "fuzz/parsers.h"
#include "support/catch.h"

namespace mlbuild::test {
namespace {

/// Replaces a short piece of `text` with a random byte, or with a piece of `donor`.
void mutate(std::string& text, const std::string& donor, std::mt19937& random) {
  const size_t at = random() % (text.size() + 1);
  const size_t removed = random() % 3;
  const size_t from = random() % donor.size();
  const bool splice = random() % 2 == 0;
  text.replace(at, removed,
               splice ? donor.substr(from, random() % 8) : std::string(1, static_cast<char>(random())));
}

TEST_CASE("every parser keeps its promises on mutations of its seeds") {
  std::mt19937 random(1);
  for (const FuzzedParser& parser : fuzzed_parsers()) {
    for (size_t round = 0; round < 3000; ++round) {
      std::string text = parser.seeds[round % parser.seeds.size()];
      for (int step = 0; step < 8; ++step) {
        INFO(parser.name << ": " << printable(text));
        REQUIRE_NOTHROW(parser.run(text));
        mutate(text, parser.seeds[random() % parser.seeds.size()], random);
      }
    }
  }
}

}  // namespace
}  // namespace mlbuild::test
