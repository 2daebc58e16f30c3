#include "data/input_file.h"

#include <zlib.h>

#include <algorithm>
#include <string>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

using GzipFile = std::unique_ptr<gzFile_s, int (*)(gzFile)>;

std::string gunzip(const fs::path& path) {
  constexpr unsigned kChunkSize = 1U << 20;
  const GzipFile file(gzopen(path.c_str(), "rb"), gzclose);
  std::string bytes;
  for (int count = 1; count > 0;) {
    const size_t filled = bytes.size();
    bytes.resize(filled + kChunkSize);
    count = gzread(file.get(), bytes.data() + filled, kChunkSize);
    // A file that is cut short still gives bytes, and the next read may forget the fault.
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (count < 0 || status != Z_OK) {
      throw Error("{}: the gzip data is damaged or cut short", display_name(path));
    }
    bytes.resize(filled + count);
  }
  return bytes;
}

}  // namespace

Array read_input_file(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  if (!file->bytes().starts_with("\x1f\x8b")) {
    return {ElementType::kU8, {}, file->bytes(), file};
  }
  const auto unpacked = std::make_shared<const std::string>(gunzip(path));
  return {ElementType::kU8, {}, *unpacked, unpacked};
}

std::string read_input_start(const fs::path& path, unsigned size) {
  // zlib passes a file that is not gzipped through as it is.
  const GzipFile file(gzopen(path.c_str(), "rb"), gzclose);
  std::string bytes(size, '\0');
  bytes.resize(std::max(gzread(file.get(), bytes.data(), size), 0));
  return bytes;
}

}  // namespace mlbuild::trainer
