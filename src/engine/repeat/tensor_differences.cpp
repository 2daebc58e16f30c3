#include "engine/repeat/tensor_differences.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "base/units.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

struct TensorFile {
  explicit TensorFile(const std::string& path) : file(try_open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW)) {
    constexpr uint64_t kLargestHeader = 100 * kMiB;
    uint64_t size = 0;
    if (pread(file.get(), &size, sizeof(size), 0) == sizeof(size) && size <= kLargestHeader) {
      header = Json::parse(bytes_at(sizeof(size), size), nullptr, false);
      data_start = sizeof(size) + size;
    }
  }

  std::string bytes_at(uint64_t offset, uint64_t size) const {
    std::string bytes(size, '\0');
    bytes.resize(std::max<ssize_t>(0, pread(file.get(), bytes.data(), size, static_cast<off_t>(offset))));
    return bytes;
  }

  Descriptor file;
  Json header;
  uint64_t data_start = 0;
};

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

std::string compare_tensor(const TensorFile& before, const TensorFile& now, const std::string& name) {
  const Json& old = before.header.at(name);
  const Json& entry = now.header.at(name);
  if (old.at("dtype") != entry.at("dtype") || old.at("shape") != entry.at("shape")) {
    return "has another type or shape";
  }
  const Element element = element_of(entry.at("dtype"));
  const uint64_t old_start = old.at("data_offsets").at(0);
  const uint64_t start = entry.at("data_offsets").at(0);
  const uint64_t size =
      std::min(entry.at("data_offsets").at(1).get<uint64_t>() - start, status_of(now.file).size);
  uint64_t count = 0;
  double largest = 0;
  for (uint64_t done = 0; done < size; done += kMiB) {
    const std::string first =
        before.bytes_at(before.data_start + old_start + done, std::min(kMiB, size - done));
    const std::string second = now.bytes_at(now.data_start + start + done, first.size());
    for (size_t at = 0; at + element.size <= second.size(); at += element.size) {
      if (first.compare(at, element.size, second, at, element.size) != 0) {
        ++count;
        const double gap = std::abs(element.read(&first[at]) - element.read(&second[at]));
        largest = std::isnan(gap) || gap > largest ? gap : largest;
      }
    }
  }
  return count == 0 ? ""
                    : fmt::format("differs in {} of {} values, by up to {:.3g}", count, size / element.size,
                                  largest);
}

}  // namespace

Strings tensor_differences(const std::string& before, const std::string& now) {
  const TensorFile old(before);
  const TensorFile file(now);
  if (!old.header.is_object() || !file.header.is_object()) {
    return {};
  }
  Json all = old.header;
  all.update(file.header);
  all.erase("__metadata__");
  Strings differences;
  try {
    for (const auto& [name, entry] : all.items()) {
      const std::string change = !old.header.contains(name)    ? "is new"
                                 : !file.header.contains(name) ? "is gone"
                                                               : compare_tensor(old, file, name);
      if (!change.empty()) {
        differences.push_back(fmt::format("tensor {} {}", printable(name), change));
      }
    }
  } catch (const Json::exception&) {
    return {};
  }
  return differences;
}

}  // namespace mlbuild
