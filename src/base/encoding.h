#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/digest.h"
#include "base/named_enum.h"

// The binary form of stored records; docs/contributing/formats.md specifies it. A struct takes part by
// listing its members in `static auto fields(auto& self)`. Members may be added at the end, never moved or
// removed.
namespace mlbuild {

static_assert(std::endian::native == std::endian::little);

template <class T>
concept FixedWidth = std::is_same_v<T, double> || std::is_same_v<T, Digest>;

/// std::optional or a pointer, which is stored as a list of one item or none.
template <class T>
concept Nullable = requires(T value) {
  *value;
  value.reset();
};

class Encoder {
 public:
  template <class T>
  void put(const T& value) {
    if constexpr (FixedWidth<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T));
    } else if constexpr (NamedEnum<T>) {
      put(name_of(value));
    } else if constexpr (Nullable<T>) {
      put_number(value ? 1 : 0);
      if (value) {
        put(*value);
      }
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      put_number(static_cast<uint64_t>(value));
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      put_number(value.size());
      bytes_.append(value);
    } else if constexpr (requires { T::fields(value); }) {
      const auto members = T::fields(value);
      put_number(std::tuple_size_v<decltype(members)>);
      std::apply([this](const auto&... member) { (this->put(member), ...); }, members);
    } else {
      put_number(value.size());
      for (const auto& item : value) {
        put(item);
      }
    }
  }

  /// Inlined after one digest, this makes GCC 13 warn of an overflow that cannot happen.
  [[gnu::noinline]] std::string take() { return std::move(bytes_); }

 private:
  void put_number(uint64_t number) {
    for (; number >= 0x80; number >>= 7) {
      bytes_ += static_cast<char>(number | 0x80);
    }
    bytes_ += static_cast<char>(number);
  }

  std::string bytes_;
};

/// Reads what an Encoder wrote. Any bytes are safe to give it: `ok` turns false on malformed ones.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  void get(T& value) {
    if constexpr (FixedWidth<T>) {
      const std::string_view bytes = take(sizeof(T));
      if (ok_) {
        std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof(T));
      }
    } else if constexpr (NamedEnum<T>) {
      const std::optional<T> named = value_named<T>(take(get_number()));
      ok_ = ok_ && named;
      value = named.value_or(T());
    } else if constexpr (Nullable<T>) {
      std::vector<std::remove_cvref_t<decltype(*value)>> items;
      get(items);
      ok_ = ok_ && items.size() <= 1;
      value.reset();
      if (!items.empty()) {
        fill(value, std::move(items[0]));
      }
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      value = static_cast<T>(get_number());
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      value = take(get_number());
    } else if constexpr (requires { T::fields(value); }) {
      uint64_t left = get_number();
      const auto get_if_written = [&](auto& member) {
        if (left > 0) {
          --left;
          this->get(member);
        }
      };
      std::apply([&](auto&... member) { (get_if_written(member), ...); }, T::fields(value));
      ok_ = ok_ && left == 0;
    } else {
      value.clear();
      ok_ = ++depth_ < kDeepest && ok_;
      const uint64_t count = get_number();
      if constexpr (requires { value.reserve(0); }) {
        value.reserve(std::min({count, uint64_t{rest_.size()}, kMostReserved >> std::min(depth_, 16)}));
      }
      for (uint64_t left = count; left > 0 && ok_; --left) {
        get_item(value);
      }
      --depth_;
    }
  }

  bool ok() const { return ok_; }
  bool at_end() const { return rest_.empty(); }

 private:
  static constexpr int kDeepest = 1000;
  static constexpr uint64_t kMostReserved =
      1 << 16;  ///< The limit halves at each depth, since a count may lie.

  template <class List>
  void get_item(List& list) {
    if constexpr (requires { list.emplace_back(); }) {
      get(list.emplace_back());
    } else {
      typename List::value_type item;
      get(item);
      list.push_back(item);
    }
  }

  template <class T>
  static void fill(std::optional<T>& place, T value) {
    place = std::move(value);
  }

  template <class T>
  static void fill(std::shared_ptr<const T>& place, T value) {
    place = std::make_shared<const T>(std::move(value));
  }

  std::string_view take(uint64_t size) {
    ok_ = ok_ && size <= rest_.size();
    const std::string_view taken = rest_.substr(0, ok_ ? size : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint64_t get_number() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && ok_ && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      number |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) {
        return number;
      }
    }
    ok_ = false;
    return 0;
  }

  std::string_view rest_;
  int depth_ = 0;
  bool ok_ = true;
};

template <class T>
std::string encode(const T& value) {
  Encoder encoder;
  encoder.put(value);
  return encoder.take();
}

template <class T>
std::optional<T> decode(std::string_view bytes) {
  Decoder decoder(bytes);
  T value{};
  decoder.get(value);
  if (!decoder.ok() || !decoder.at_end()) {
    return std::nullopt;
  }
  return value;
}

/// The encoding followed by its digest, for files whose name does not vouch for their content.
template <class T>
std::string seal(const T& value) {
  const std::string bytes = encode(value);
  return bytes + encode(Digest::of(bytes));
}

template <class T>
std::optional<T> unseal(std::string_view bytes) {
  const std::string_view body = bytes.substr(0, bytes.size() - std::min(bytes.size(), sizeof(Digest)));
  if (decode<Digest>(bytes.substr(body.size())) != Digest::of(body)) {
    return std::nullopt;
  }
  return decode<T>(body);
}

}  // namespace mlbuild
