#include "os/fs/growing_file.h"

#include <unistd.h>

#include <algorithm>

#include "base/units.h"

namespace mlbuild {
namespace {

constexpr uint64_t kLargestRead = 32 * kMiB;
constexpr size_t kComparedBytes = 4 * kKiB;

std::string read_range(const Descriptor& file, uint64_t offset, uint64_t size) {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(0, pread(file.get(), bytes.data(), size, static_cast<off_t>(offset))));
  return bytes;
}

}  // namespace

std::optional<std::string> GrowingFile::read() {
  const FileStatus status = link_status_of(path_);
  if (!status.is_file() || (status == status_ && (!has_more_ || is_stuck_))) {
    return std::nullopt;
  }
  const Descriptor file = try_open(path_, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  if (status.inode != status_.inode || status.size < offset_ || read_range(file, 0, head_.size()) != head_ ||
      read_range(file, offset_ - tail_.size(), tail_.size()) != tail_) {
    rewind();
  }
  status_ = status;
  if (is_stuck_) {
    return std::nullopt;
  }
  is_stuck_ = has_more_ = status.size - offset_ > kLargestRead;
  return read_range(file, offset_, std::min(status.size - offset_, kLargestRead));
}

void GrowingFile::consume(std::string_view bytes) {
  offset_ += bytes.size();
  is_stuck_ = is_stuck_ && bytes.empty();
  head_ += bytes.substr(0, kComparedBytes - head_.size());
  tail_ += bytes.substr(bytes.size() - std::min(bytes.size(), kComparedBytes));
  tail_.erase(0, tail_.size() - std::min(tail_.size(), kComparedBytes));
}

void GrowingFile::rewind() {
  *this = GrowingFile(path_);
}

}  // namespace mlbuild
