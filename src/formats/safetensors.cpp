#include "formats/safetensors.h"

#include <nlohmann/json.hpp>

#include <bit>
#include <cstring>
#include <stdexcept>

namespace mlbuild::formats {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

Safetensors parse_safetensors(std::string_view bytes) {
  uint64_t header_size = 0;
  if (bytes.size() < sizeof header_size) {
    throw std::runtime_error("it is too short");
  }
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  bytes.remove_prefix(sizeof header_size);
  if (header_size > bytes.size()) {
    throw std::runtime_error(
        "it has no header; convert a .pt, .pth or .bin file with safetensors.torch.save_file");
  }
  const auto header = nlohmann::json::parse(bytes.substr(0, header_size));
  const std::string_view data = bytes.substr(header_size);
  Safetensors file;
  for (const auto& [name, entry] : header.items()) {
    if (name != kSafetensorsMetadata) {
      const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
      if (begin > end || end > data.size()) {
        throw std::runtime_error("it ends before tensor " + name + " does");
      }
      file.tensors[name] = {entry.at("dtype").get<std::string>(),
                            entry.at("shape").get<std::vector<int64_t>>(), data.substr(begin, end - begin)};
    } else if (!entry.is_null()) {
      entry.get_to(file.metadata);
    }
  }
  return file;
}

}  // namespace mlbuild::formats
