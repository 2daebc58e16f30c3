#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace mlbuild {

/// An XXH3-128 digest. The default value, all zeros, stands for "none".
struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  static Digest of(std::string_view bytes);
  static std::optional<Digest> parse(std::string_view hex);

  /// As `xxh128sum` prints it.
  std::string hex() const;
  void append_hex(std::string& text) const;

  /// A sum of digests stands for them all, in any order.
  Digest& operator+=(const Digest& other) {
    high += other.high;
    low += other.low;
    return *this;
  }

  explicit operator bool() const { return high != 0 || low != 0; }
  auto operator<=>(const Digest&) const = default;
};

/// Digests a stream, with the widest vector instructions that this processor has.
class Hasher {
 public:
  Hasher();
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;
  ~Hasher();

  void update(std::string_view bytes);
  Digest finish() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mlbuild

template <>
struct std::hash<mlbuild::Digest> {
  size_t operator()(const mlbuild::Digest& digest) const noexcept { return digest.low; }
};
