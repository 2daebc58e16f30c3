#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace mlbuild::formats {

inline constexpr const char* kSafetensorsMetadata = "__metadata__";

struct StoredTensor {
  std::string type;  ///< As the file names it, such as "F32".
  std::vector<int64_t> shape;
  std::string_view bytes;
};

struct Safetensors {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
};

/// Reads only the header: the tensors point into `bytes`. Throws a std::exception that gives the fault.
Safetensors parse_safetensors(std::string_view bytes);

}  // namespace mlbuild::formats
