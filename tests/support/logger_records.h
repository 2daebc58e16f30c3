#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "metrics/binary_records.h"

// Small binary files of loggers, for tests that damage them. tests/outside has those of the real libraries.
namespace mlbuild::test {

inline std::string little_endian_bytes(uint64_t value, size_t width) {
  std::string bytes;
  for (size_t i = 0; i < width; ++i) {
    bytes += static_cast<char>(value >> (8 * i));
  }
  return bytes;
}

inline std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) {
    bytes += static_cast<char>(value | 0x80);
  }
  return bytes + static_cast<char>(value);
}

inline std::string sized_field(uint64_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

inline std::string scalar_event(const std::string& tag, float value, uint64_t step) {
  const std::string simple = "\x15" + little_endian_bytes(std::bit_cast<uint32_t>(value), 4);
  return "\x10" + varint(step) + sized_field(5, sized_field(1, sized_field(1, tag) + simple));
}

inline std::string event_record(std::string_view event) {
  const auto checked = [](std::string_view bytes) {
    return std::string(bytes) + little_endian_bytes(std::rotr(crc32_castagnoli(bytes), 15) + 0xa282ead8, 4);
  };
  return checked(little_endian_bytes(event.size(), 8)) + checked(event);
}

inline std::string wandb_row(const std::string& key, const std::string& json) {
  return sized_field(2, sized_field(1, sized_field(2, key) + sized_field(16, json)));
}

inline std::string wandb_mark() {
  return {":W&B\xe1\xbe\0", 7};
}

inline std::string wandb_record(std::string_view record) {
  const std::string typed = "\x01" + std::string(record);
  return little_endian_bytes(crc32_ieee(typed), 4) + little_endian_bytes(record.size(), 2) + typed;
}

}  // namespace mlbuild::test
