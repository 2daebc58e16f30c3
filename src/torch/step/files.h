#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

#include "formats/mapped_file.h"

namespace mlbuild::trainer {

namespace fs = std::filesystem;

using formats::MappedFile;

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
  fs::path path_;
  fs::path partial_path_;
  std::FILE* file_ = nullptr;
  std::string buffer_ = std::string(size_t{1} << 20, '\0');
};

void write_file(const fs::path& path, std::string_view bytes);
void write_json(const fs::path& path, const nlohmann::json& document);
nlohmann::json read_json(const fs::path& path);

/// How messages name an input: by its file name, since its folder is the sandbox's and not the user's.
std::string display_name(const fs::path& path);

/// The folder of the trainer's shared library and public header, found from the running program.
fs::path runtime_folder();

}  // namespace mlbuild::trainer
