#include "data/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr const char* kMetadataKey = "__metadata__";
constexpr size_t kDataAlignment = 64;

struct TypeInfo {
  ElementType type;
  std::string_view name;
  int64_t size;
};

constexpr std::array<TypeInfo, 10> kTypes = {{
    {ElementType::kBool, "BOOL", 1},
    {ElementType::kU8, "U8", 1},
    {ElementType::kI8, "I8", 1},
    {ElementType::kI16, "I16", 2},
    {ElementType::kI32, "I32", 4},
    {ElementType::kI64, "I64", 8},
    {ElementType::kF16, "F16", 2},
    {ElementType::kBF16, "BF16", 2},
    {ElementType::kF32, "F32", 4},
    {ElementType::kF64, "F64", 8},
}};

const TypeInfo& info(ElementType type) {
  return *std::ranges::find(kTypes, type, &TypeInfo::type);
}

Array read_entry(const std::string& name, const nlohmann::json& entry, std::string_view data) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(kTypes, type_name, &TypeInfo::name);
  if (type == kTypes.end()) {
    throw Error("tensor {} has the unsupported type {}", name, type_name);
  }
  const auto shape = entry.at("shape").get<Shape>();
  const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
  if (begin > end || end > data.size()) {
    throw Error("it ends before tensor {} does", name);
  }
  uint64_t size = type->size;
  bool overflows = false;
  for (const int64_t extent : shape) {
    overflows = overflows || extent < 0 || __builtin_mul_overflow(size, extent, &size);
  }
  if (overflows || size != end - begin) {
    throw Error("the shape and the size of tensor {} disagree", name);
  }
  return {type->type, shape, data.substr(begin, size), nullptr};
}

TensorFile parse(const std::shared_ptr<const MappedFile>& file) {
  std::string_view bytes = file->bytes();
  uint64_t header_size = 0;
  if (bytes.size() < sizeof header_size) {
    throw Error("it is too short");
  }
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  bytes.remove_prefix(sizeof header_size);
  if (header_size > bytes.size()) {
    throw Error("it has no header; convert a .pt, .pth or .bin file with safetensors.torch.save_file");
  }
  const auto header = nlohmann::json::parse(bytes.substr(0, header_size));
  TensorFile contents;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadataKey) {
      contents.metadata = entry.is_null() ? TensorMetadata{} : entry.get<TensorMetadata>();
      continue;
    }
    Array& array = contents.arrays[name] = read_entry(name, entry, bytes.substr(header_size));
    array.owner = file;
  }
  return contents;
}

}  // namespace

TensorFile read_safetensors(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  try {
    return parse(file);
  } catch (const std::exception& error) {
    throw Error("{} is not a valid safetensors file: {}", display_name(path), error.what());
  }
}

void write_safetensors_header(OutputFile& file, const std::vector<TensorLayout>& tensors,
                              const TensorMetadata& metadata) {
  auto header = nlohmann::json::object();
  if (!metadata.empty()) {
    header[kMetadataKey] = metadata;
  }
  int64_t offset = 0;
  for (const auto& [name, type, shape] : tensors) {
    const int64_t end = offset + element_count(shape) * info(type).size;
    header[name] = {{"dtype", info(type).name}, {"shape", shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  while ((sizeof(uint64_t) + text.size()) % kDataAlignment != 0) {
    text += ' ';
  }
  const uint64_t size = text.size();
  file.write({reinterpret_cast<const char*>(&size), sizeof size});
  file.write(text);
}

void write_safetensors(OutputFile& file, const TensorFile& contents) {
  std::vector<TensorLayout> tensors;
  tensors.reserve(contents.arrays.size());
  for (const auto& [name, array] : contents.arrays) {
    tensors.push_back({name, array.type, array.shape});
  }
  // The format allows no gaps, so only putting wide elements first keeps every tensor aligned.
  std::ranges::stable_sort(tensors, std::greater<>(),
                           [](const auto& tensor) { return info(tensor.type).size; });
  write_safetensors_header(file, tensors, contents.metadata);
  for (const TensorLayout& tensor : tensors) {
    file.write(contents.arrays.at(tensor.name).bytes);
  }
}

void write_weights(const fs::path& path, const NamedArrays& weights) {
  OutputFile file(path);
  write_safetensors(file, {weights, {{"format", "pt"}}});
  file.commit();
}

}  // namespace mlbuild::trainer
