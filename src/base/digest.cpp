#include "base/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <charconv>

#include "base/digest_avx2.h"

namespace mlbuild {

struct Hasher::State {
  XXH3_state_t xxh;
};

Digest Digest::of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

std::optional<Digest> Digest::parse(std::string_view hex) {
  if (hex.size() != 32 || hex.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return std::nullopt;
  }
  Digest digest;
  std::from_chars(hex.begin(), hex.begin() + 16, digest.high, 16);
  std::from_chars(hex.begin() + 16, hex.end(), digest.low, 16);
  return digest;
}

std::string Digest::hex() const {
  std::string text;
  append_hex(text);
  return text;
}

void Digest::append_hex(std::string& text) const {
  size_t at = text.size();
  text.resize(at + 32);
  for (const uint64_t half : {high, low}) {
    for (int shift = 60; shift >= 0; shift -= 4) {
      text[at++] = "0123456789abcdef"[(half >> shift) & 15];
    }
  }
}

Hasher::Hasher() : state_(std::make_unique<State>()) {
  XXH3_128bits_reset(&state_->xxh);
}

Hasher::~Hasher() = default;

void Hasher::update(std::string_view bytes) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) {
    update_with_avx2(&state_->xxh, bytes.data(), bytes.size());
    return;
  }
#endif
  XXH3_128bits_update(&state_->xxh, bytes.data(), bytes.size());
}

Digest Hasher::finish() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(&state_->xxh);
  return {hash.high64, hash.low64};
}

}  // namespace mlbuild
