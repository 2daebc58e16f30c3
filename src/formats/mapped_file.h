#pragma once

#include <filesystem>
#include <string_view>

namespace mlbuild::formats {

/// A file's bytes, mapped read-only, so that the file may be larger than memory.
class MappedFile {
 public:
  /// Throws a std::system_error that names the path.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

}  // namespace mlbuild::formats
