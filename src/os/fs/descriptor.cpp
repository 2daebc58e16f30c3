#include "os/fs/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/error.h"

namespace mlbuild {

void Descriptor::close() {
  if (number_ >= 0) {
    ::close(std::exchange(number_, -1));
  }
}

Descriptor try_open(const std::string& path, int flags, mode_t mode) {
  return Descriptor(::open(path.c_str(), flags | O_CLOEXEC, mode));
}

Descriptor open_file(const std::string& path, int flags, mode_t mode) {
  Descriptor file = try_open(path, flags, mode);
  if (!file) {
    throw system_failure((flags & O_CREAT) != 0 ? "create" : "open", path);
  }
  return file;
}

std::pair<Descriptor, Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw system_failure("create", "a pipe");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

void write_all(const Descriptor& file, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(file.get(), bytes.data(), bytes.size()));
    if (written < 0) {
      throw system_failure("write", name);
    }
    bytes.remove_prefix(written);
  }
}

bool is_sparse(const Descriptor& file) {
  struct stat status{};
  return fstat(file.get(), &status) == 0 && status.st_blocks * S_BLKSIZE < status.st_size;
}

void write_sparse(const Descriptor& file, std::string_view bytes, std::string_view name) {
  static constexpr std::array<char, 4096> kZeros{};
  const auto is_hole_at = [&](size_t at) {
    return std::string_view(kZeros.data(), kZeros.size()).starts_with(bytes.substr(at, kZeros.size()));
  };
  while (!bytes.empty()) {
    const bool is_hole = is_hole_at(0);
    size_t end = kZeros.size();
    while (end < bytes.size() && is_hole_at(end) == is_hole) {
      end += kZeros.size();
    }
    const std::string_view run = bytes.substr(0, end);
    if (!is_hole) {
      write_all(file, run, name);
    } else if (ftruncate(file.get(), lseek(file.get(), std::ssize(run), SEEK_CUR)) != 0) {
      throw system_failure("write", name);
    }
    bytes.remove_prefix(run.size());
  }
}

void read_chunks(const Descriptor& file, std::string_view name, const ByteSink& sink) {
  alignas(64) std::array<char, 128 * 1024> buffer;
  while (true) {
    const ssize_t size = TEMP_FAILURE_RETRY(::read(file.get(), buffer.data(), buffer.size()));
    if (size < 0) {
      throw system_failure("read", name);
    }
    if (size == 0) {
      return;
    }
    sink({buffer.data(), static_cast<size_t>(size)});
  }
}

std::string read_all(const Descriptor& file, std::string_view name) {
  std::string bytes;
  struct stat status{};
  if (fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    bytes.reserve(status.st_size);
  }
  read_chunks(file, name, [&](std::string_view chunk) { bytes.append(chunk); });
  return bytes;
}

bool read_exactly(int stream, char* into, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(stream, into + done, size - done));
    if (got <= 0) {
      return false;
    }
    done += got;
  }
  return true;
}

}  // namespace mlbuild
