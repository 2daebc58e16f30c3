#include "metrics/binary_records.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace mlbuild {
namespace {

constexpr std::array<uint32_t, 256> crc_table(uint32_t polynomial) {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t remainder = byte;
    for (int bit = 0; bit < 8; ++bit) {
      remainder = (remainder >> 1) ^ ((remainder & 1) != 0 ? polynomial : 0);
    }
    table[byte] = remainder;
  }
  return table;
}

template <uint32_t Polynomial>
uint32_t crc(std::string_view bytes) {
  static constexpr std::array<uint32_t, 256> kTable = crc_table(Polynomial);
  uint32_t remainder = ~0U;
  for (const char byte : bytes) {
    remainder = (remainder >> 8) ^ kTable[(remainder ^ static_cast<uint8_t>(byte)) & 0xff];
  }
  return ~remainder;
}

Error malformed() {
  return failure("a record is malformed");
}

std::string_view take_bytes(std::string_view& bytes, uint64_t size) {
  if (size > bytes.size()) {
    throw malformed();
  }
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

}  // namespace

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) {
    value = (value << 8) | static_cast<uint8_t>(bytes[i]);
  }
  return value;
}

uint32_t crc32_ieee(std::string_view bytes) {
  return crc<0xedb88320>(bytes);
}

uint32_t crc32_castagnoli(std::string_view bytes) {
  return crc<0x82f63b78>(bytes);
}

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint64_t byte = little_endian(take_bytes(bytes, 1));
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) {
      return value;
    }
  }
  throw malformed();
}

std::vector<ProtobufField> protobuf_fields(std::string_view message) {
  constexpr uint64_t kVarint = 0;
  constexpr uint64_t kEightBytes = 1;
  constexpr uint64_t kSized = 2;
  constexpr uint64_t kFourBytes = 5;
  std::vector<ProtobufField> fields;
  while (!message.empty()) {
    const uint64_t tag = take_varint(message);
    ProtobufField& field = fields.emplace_back();
    field.number = tag >> 3;
    switch (tag & 7) {
      case kVarint:
        field.integer = take_varint(message);
        break;
      case kEightBytes:
        field.bytes = take_bytes(message, 8);
        break;
      case kSized:
        field.bytes = take_bytes(message, take_varint(message));
        break;
      case kFourBytes:
        field.bytes = take_bytes(message, 4);
        break;
      default:
        throw malformed();
    }
  }
  return fields;
}

ProtobufField last_field(const std::vector<ProtobufField>& fields, uint64_t number) {
  const auto found = std::ranges::find(fields.rbegin(), fields.rend(), number, &ProtobufField::number);
  return found == fields.rend() ? ProtobufField() : *found;
}

}  // namespace mlbuild
