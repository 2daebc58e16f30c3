#include "data/idx.h"

#include "data/input_file.h"
#include "data/schema.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

/// Two zeros, then the code for unsigned bytes.
constexpr std::string_view kMagic("\0\0\x08", 3);
constexpr size_t kFieldSize = 4;

int64_t big_endian(std::string_view field) {
  int64_t value = 0;
  for (const char byte : field) {
    value = value << 8 | static_cast<unsigned char>(byte);
  }
  return value;
}

Array read_idx(const fs::path& path, size_t rank, std::string_view role) {
  Array array = read_input_file(path);
  const std::string_view bytes = array.bytes;
  const std::string name = display_name(path);
  if (bytes.size() < kFieldSize || !bytes.starts_with(kMagic)) {
    throw Error("{} is not an IDX file of unsigned bytes", name);
  }
  const size_t found_rank = static_cast<unsigned char>(bytes[kMagic.size()]);
  if (found_rank != rank) {
    throw Error("{} holds a {}-dimensional array, and {} are {}-dimensional; are images and labels swapped?",
                name, found_rank, role, rank);
  }
  const size_t header_size = kFieldSize * (1 + rank);
  if (bytes.size() < header_size) {
    throw Error("{} ends inside its header", name);
  }
  array.bytes.remove_prefix(header_size);
  double promised = 1;
  for (size_t axis = 1; axis <= rank; ++axis) {
    array.shape.push_back(big_endian(bytes.substr(axis * kFieldSize, kFieldSize)));
    promised *= static_cast<double>(array.shape.back());
  }
  if (promised != static_cast<double>(array.bytes.size())) {
    throw Error("{}: the header promises {} values, but the file holds {}", name, describe(array.shape),
                array.bytes.size());
  }
  if (array.bytes.empty()) {
    throw Error("{} holds no {}", name, role);
  }
  return array;
}

}  // namespace

bool is_idx_file(const fs::path& path) {
  return fs::is_regular_file(path) && read_input_start(path, kMagic.size()) == kMagic;
}

Array read_idx_images(const fs::path& path) {
  Array images = read_idx(path, 3, "images");
  images.shape.insert(images.shape.begin() + 1, 1);
  return images;
}

std::vector<int64_t> read_idx_labels(const fs::path& path) {
  const Array labels = read_idx(path, 1, "labels");
  return {labels.data<uint8_t>(), labels.data<uint8_t>() + labels.rows()};
}

}  // namespace mlbuild::trainer
