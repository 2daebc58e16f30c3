#include "base/encoding.h"

#include <limits>

#include "support/catch.h"

namespace mlbuild::test {
namespace {

struct Older {
  int64_t number = 0;
  std::string text;

  bool operator==(const Older&) const = default;
  static auto fields(auto& self) { return std::tie(self.number, self.text); }
};

struct Newer {
  int64_t number = 0;
  std::string text;
  std::vector<Older> parts;
  double ratio = 0.5;

  bool operator==(const Newer&) const = default;
  static auto fields(auto& self) { return std::tie(self.number, self.text, self.parts, self.ratio); }
};

Newer sample() {
  return {std::numeric_limits<int64_t>::min(), std::string("a\0\xFF", 3), {{-1, ""}, {300, "x"}}, 1e-300};
}

TEST_CASE("a record reads back as it was written") {
  CHECK(decode<Newer>(encode(sample())) == sample());
  CHECK(unseal<Newer>(seal(sample())) == sample());
}

TEST_CASE("the encoding on disk does not change") {
  CHECK(encode(Older{300, "hi"}) == "\x02\xAC\x02\x02hi");
}

TEST_CASE("a record from before a member was added reads with its default, and one from after is refused") {
  CHECK(decode<Newer>(encode(Older{7, "old"})) == Newer{7, "old", {}, 0.5});
  CHECK_FALSE(decode<Older>(encode(sample())));
}

TEST_CASE("a record that is cut short, has bytes left over or claims a huge size is refused") {
  const std::string bytes = encode(sample());
  for (size_t size = 0; size < bytes.size(); ++size) {
    CHECK_FALSE(decode<Newer>(bytes.substr(0, size)));
  }
  CHECK_FALSE(decode<Newer>(bytes + "x"));
  CHECK_FALSE(decode<std::vector<Older>>(encode(std::numeric_limits<uint64_t>::max())));
}

TEST_CASE("a sealed record with any bit flipped is refused") {
  const std::string sealed = seal(sample());
  for (size_t bit = 0; bit < sealed.size() * 8; ++bit) {
    std::string damaged = sealed;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << bit % 8));
    REQUIRE_FALSE(unseal<Newer>(damaged));
  }
}

TEST_CASE("a digest is XXH3-128, spelled as xxh128sum spells it") {
  CHECK(Digest::of("").hex() == "99aa06d3014798d86001c324468d497f");
  CHECK(Digest::of("abc").hex() == "06b05ab6733a618578af5f94892f3950");
  CHECK(Digest::parse(Digest::of("abc").hex()) == Digest::of("abc"));
  CHECK_FALSE(Digest::parse("06b05ab6"));
  CHECK_FALSE(Digest::parse(std::string(32, 'g')));
}

TEST_CASE("a stream has the same digest in pieces of any size") {
  std::string bytes;
  for (int i = 0; bytes.size() < 100'000; ++i) {
    bytes += std::to_string(i);
  }
  for (const size_t piece : {1, 63, 256, 1025, 70'000}) {
    Hasher hasher;
    for (size_t at = 0; at < bytes.size(); at += piece) {
      hasher.update(std::string_view(bytes).substr(at, piece));
    }
    CHECK(hasher.finish() == Digest::of(bytes));
  }
}

}  // namespace
}  // namespace mlbuild::test
