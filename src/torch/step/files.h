#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace mlbuild::trainer {

namespace fs = std::filesystem;

/// A file's bytes, mapped read-only, so that the file may be larger than memory.
class MappedFile {
 public:
  explicit MappedFile(const fs::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

/// A file that appears at its path whole, on `commit`, or not at all.
class OutputFile {
 public:
  explicit OutputFile(fs::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// Makes what was written survive a power cut.
  void sync();
  void commit();

 private:
  void flush();
  void write_through(std::string_view bytes);

  fs::path path_;
  fs::path partial_path_;
  int descriptor_ = -1;
  std::string buffer_;
};

void write_file(const fs::path& path, std::string_view bytes);
void write_json(const fs::path& path, const nlohmann::json& document);
nlohmann::json read_json(const fs::path& path);

/// How messages name an input: by its file name, since its folder is the sandbox's and not the user's.
std::string display_name(const fs::path& path);

/// The folder of the trainer's shared library and public header, found from the running program.
fs::path runtime_folder();

}  // namespace mlbuild::trainer
