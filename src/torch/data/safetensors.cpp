#include "data/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "formats/safetensors.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

constexpr size_t kDataAlignment = 64;

struct TypeInfo {
  ElementType type;
  std::string_view name;
};

constexpr std::array<TypeInfo, 10> kTypes = {{
    {ElementType::kBool, "BOOL"},
    {ElementType::kU8, "U8"},
    {ElementType::kI8, "I8"},
    {ElementType::kI16, "I16"},
    {ElementType::kI32, "I32"},
    {ElementType::kI64, "I64"},
    {ElementType::kF16, "F16"},
    {ElementType::kBF16, "BF16"},
    {ElementType::kF32, "F32"},
    {ElementType::kF64, "F64"},
}};

const TypeInfo& info(ElementType type) {
  return *std::ranges::find(kTypes, type, &TypeInfo::type);
}

ElementType checked_type(const std::string& name, const formats::StoredTensor& tensor) {
  const auto* type = std::ranges::find(kTypes, tensor.type, &TypeInfo::name);
  if (type == kTypes.end()) {
    throw Error("tensor {} has the unsupported type {}", name, tensor.type);
  }
  uint64_t size = element_size(type->type);
  bool overflows = false;
  for (const int64_t extent : tensor.shape) {
    overflows = overflows || extent < 0 || __builtin_mul_overflow(size, extent, &size);
  }
  if (overflows || size != tensor.bytes.size()) {
    throw Error("the shape and the size of tensor {} disagree", name);
  }
  return type->type;
}

}  // namespace

TensorFile read_safetensors(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  try {
    const formats::Safetensors stored = formats::parse_safetensors(file->bytes());
    NamedArrays arrays;
    for (const auto& [name, tensor] : stored.tensors) {
      arrays[name] = {checked_type(name, tensor), tensor.shape, tensor.bytes, file};
    }
    return {std::move(arrays), stored.metadata};
  } catch (const std::exception& error) {
    throw Error("{} is not a valid safetensors file: {}", display_name(path), error.what());
  }
}

void write_safetensors_header(OutputFile& file, const std::vector<TensorLayout>& tensors,
                              const TensorMetadata& metadata) {
  auto header = nlohmann::json::object();
  if (!metadata.empty()) {
    header[formats::kSafetensorsMetadata] = metadata;
  }
  int64_t offset = 0;
  for (const auto& [name, type, shape] : tensors) {
    const int64_t end = offset + element_count(shape) * element_size(type);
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
                           [](const auto& tensor) { return element_size(tensor.type); });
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
