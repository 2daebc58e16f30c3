#include "engine/repeat/tensor_differences.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <map>

#include "formats/mapped_file.h"
#include "formats/safetensors.h"

namespace mlbuild {
namespace {

template <class T>
double read_as(const char* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof(T));
  return static_cast<double>(value);
}

double read_bfloat16(const char* bytes) {
  return std::bit_cast<float>(static_cast<uint32_t>(read_as<uint16_t>(bytes)) << 16);
}

double read_half(const char* bytes) {
  const auto bits = static_cast<int>(read_as<uint16_t>(bytes));
  const int exponent = bits >> 10 & 31;
  const double size =
      exponent == 0 ? std::ldexp(bits & 1023, -24) : std::ldexp(1024 + (bits & 1023), exponent - 25);
  return exponent == 31 ? NAN : bits >> 15 != 0 ? -size : size;
}

struct Element {
  size_t size;
  double (*read)(const char*);
};

/// A type that is not known is compared byte by byte.
Element element_of(const std::string& type) {
  const std::map<std::string, Element> known{{"F64", {8, read_as<double>}},  {"F32", {4, read_as<float>}},
                                             {"F16", {2, read_half}},        {"BF16", {2, read_bfloat16}},
                                             {"I64", {8, read_as<int64_t>}}, {"I32", {4, read_as<int32_t>}},
                                             {"I16", {2, read_as<int16_t>}}, {"I8", {1, read_as<int8_t>}}};
  return known.contains(type) ? known.at(type) : Element{1, read_as<uint8_t>};
}

std::string compare_tensor(const formats::StoredTensor& before, const formats::StoredTensor& now) {
  if (before.type != now.type || before.shape != now.shape) {
    return "has another type or shape";
  }
  const Element element = element_of(now.type);
  const size_t size = std::min(before.bytes.size(), now.bytes.size());
  uint64_t count = 0;
  double largest = 0;
  for (size_t at = 0; at + element.size <= size; at += element.size) {
    if (std::memcmp(&before.bytes[at], &now.bytes[at], element.size) != 0) {
      ++count;
      const double gap = std::abs(element.read(&before.bytes[at]) - element.read(&now.bytes[at]));
      largest = std::isnan(gap) || gap > largest ? gap : largest;
    }
  }
  return count == 0 ? ""
                    : fmt::format("differs in {} of {} values, by up to {:.3g}", count, size / element.size,
                                  largest);
}

}  // namespace

Strings tensor_differences(const std::string& before, const std::string& now) {
  Strings differences;
  try {
    const formats::MappedFile old_file(before);
    const formats::MappedFile new_file(now);
    const auto old_tensors = formats::parse_safetensors(old_file.bytes()).tensors;
    const auto new_tensors = formats::parse_safetensors(new_file.bytes()).tensors;
    auto all = old_tensors;
    all.insert(new_tensors.begin(), new_tensors.end());
    for (const auto& [name, tensor] : all) {
      const std::string change = !old_tensors.contains(name)   ? "is new"
                                 : !new_tensors.contains(name) ? "is gone"
                                                               : compare_tensor(tensor, new_tensors.at(name));
      if (!change.empty()) {
        differences.push_back(fmt::format("tensor {} {}", printable(name), change));
      }
    }
  } catch (const std::exception&) {
    return {};
  }
  return differences;
}

}  // namespace mlbuild
