#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace mlbuild {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { close(); }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  void close();

 private:
  int number_ = -1;
};

using ByteSink = std::function<void(std::string_view)>;

/// Always close-on-exec. `try_open` gives an empty descriptor, and leaves errno set, where `open_file`
/// throws.
Descriptor try_open(const std::string& path, int flags, mode_t mode = 0666);
Descriptor open_file(const std::string& path, int flags, mode_t mode = 0666);

/// The end to read, and the end to write.
std::pair<Descriptor, Descriptor> make_pipe();

/// Whether the file has holes.
bool is_sparse(const Descriptor& file);

/// `name` is for error messages.
void write_all(const Descriptor& file, std::string_view bytes, std::string_view name);
/// For the end of a new file. Blocks of zeros become holes.
void write_sparse(const Descriptor& file, std::string_view bytes, std::string_view name);
void read_chunks(const Descriptor& file, std::string_view name, const ByteSink& sink);
std::string read_all(const Descriptor& file, std::string_view name);
/// Says whether that many bytes came.
bool read_exactly(int stream, char* into, size_t size);

}  // namespace mlbuild
