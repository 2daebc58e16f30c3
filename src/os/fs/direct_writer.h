#pragma once

#include <array>
#include <cstdlib>
#include <future>
#include <memory>
#include <string>

#include "os/fs/descriptor.h"

namespace mlbuild {

/// Fills a new, large file that nothing is about to read. It writes past the page cache for as long as the
/// disk keeps up, which on a fast disk is quicker, and pushes no training data out of memory.
class DirectWriter {
 public:
  /// `size` is what the file will come to. `patience` is the seconds by which the disk may fall behind 1
  /// GB/s, and so about all that trying a slow one costs.
  DirectWriter(const Descriptor& file, std::string name, uint64_t size, double patience = 0.25);

  void write(std::string_view bytes);

  /// Says whether the disk kept up. If so, all the bytes are on it.
  bool finish();

 private:
  struct Free {
    void operator()(char* bytes) const { std::free(bytes); }
  };

  void hand_over();
  void write_block(std::string_view block);
  bool set_direct(bool is_direct) const;

  const Descriptor& file_;
  std::string name_;
  double seconds_left_;
  bool is_direct_;
  std::array<std::unique_ptr<char, Free>, 2> blocks_;  ///< The first is filled while the second is written.
  size_t filled_ = 0;
  std::future<void> writing_;
};

}  // namespace mlbuild
