#include "formats/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

namespace mlbuild::formats {

MappedFile::MappedFile(const std::filesystem::path& path) {
  std::error_code failure;
  size_ = std::filesystem::file_size(path, failure);
  if (!failure && size_ > 0) {
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    address_ = descriptor < 0 ? MAP_FAILED : ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
    failure.assign(address_ == MAP_FAILED ? errno : 0, std::generic_category());
    ::close(descriptor);
  }
  if (failure) {
    throw std::system_error(failure, "cannot read " + path.string());
  }
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) {
    ::munmap(address_, size_);
  }
}

}  // namespace mlbuild::formats
