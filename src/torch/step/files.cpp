#include "step/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstring>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

constexpr size_t kWriteBufferSize = size_t{1} << 20;

[[noreturn]] void fail(std::string_view operation, const fs::path& path, int reason) {
  throw Error("cannot {} {}: {}", operation, path.string(), std::strerror(reason));
}

}  // namespace

MappedFile::MappedFile(const fs::path& path) {
  std::error_code failure;
  size_ = fs::file_size(path, failure);
  if (failure) {
    fail("read", path, failure.value());
  }
  if (size_ == 0) {
    return;
  }
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    fail("read", path, errno);
  }
  address_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int reason = errno;
  ::close(descriptor);
  if (address_ == MAP_FAILED) {
    fail("map", path, reason);
  }
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) {
    ::munmap(address_, size_);
  }
}

OutputFile::OutputFile(fs::path path)
    : path_(std::move(path)),
      partial_path_(path_.string() + ".partial"),
      descriptor_(::open(partial_path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644)) {
  if (descriptor_ < 0) {
    fail("create", path_, errno);
  }
}

OutputFile::~OutputFile() {
  ::close(descriptor_);
  ::unlink(partial_path_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > kWriteBufferSize) {
    flush();
  }
  if (bytes.size() > kWriteBufferSize) {
    write_through(bytes);
  } else {
    buffer_ += bytes;
  }
}

void OutputFile::sync() {
  flush();
  if (::fdatasync(descriptor_) != 0) {
    fail("write", path_, errno);
  }
}

void OutputFile::commit() {
  flush();
  if (::rename(partial_path_.c_str(), path_.c_str()) != 0) {
    fail("create", path_, errno);
  }
}

void OutputFile::flush() {
  write_through(buffer_);
  buffer_.clear();
}

void OutputFile::write_through(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno != EINTR) {
      fail("write", path_, errno);
    }
  }
}

void write_file(const fs::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

void write_json(const fs::path& path, const nlohmann::json& document) {
  // Class names come from file names, which need not be UTF-8.
  write_file(path, document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

nlohmann::json read_json(const fs::path& path) {
  const MappedFile file(path);
  try {
    return nlohmann::json::parse(file.bytes());
  } catch (const nlohmann::json::exception& error) {
    throw Error("{} is not JSON: {}", path.string(), error.what());
  }
}

std::string display_name(const fs::path& path) {
  return (path.has_filename() ? path : path.parent_path()).filename().string();
}

fs::path runtime_folder() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "mlbuild";
}

}  // namespace mlbuild::trainer
