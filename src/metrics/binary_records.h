#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// What the binary formats of loggers are made of: protocol buffers in frames with a checksum.
namespace mlbuild {

/// Of up to eight bytes.
uint64_t little_endian(std::string_view bytes);

/// CRC-32, as zlib has it, and CRC-32C.
uint32_t crc32_ieee(std::string_view bytes);
uint32_t crc32_castagnoli(std::string_view bytes);

struct ProtobufField {
  uint64_t number = 0;
  uint64_t integer = 0;    ///< The value of a varint.
  std::string_view bytes;  ///< The value of any other field. It points into the message.
};

/// A message's own fields, in order. Throws if it is malformed.
std::vector<ProtobufField> protobuf_fields(std::string_view message);

/// The last field of this number; an empty one, whose number is 0, if there is none.
ProtobufField last_field(const std::vector<ProtobufField>& fields, uint64_t number);

/// Takes a varint from the front. Throws if it is cut short.
uint64_t take_varint(std::string_view& bytes);

}  // namespace mlbuild
