#pragma once

#include <optional>
#include <string>

#include "os/fs/files.h"

namespace mlbuild {

/// Reads a file that another process appends to, and may also rewrite or replace. It follows no link.
class GrowingFile {
 public:
  explicit GrowingFile(std::string path) : path_(std::move(path)) {}

  /// The bytes from `offset` on, or as many as one read may take. Nothing if the file is missing, or has not
  /// changed since the last read. If it has been written anew, `offset` goes back to 0 first.
  std::optional<std::string> read();

  /// Moves past the start of what `read` gave. The rest comes again with the file's next change.
  void consume(std::string_view bytes);

  void rewind();
  uint64_t offset() const { return offset_; }

 private:
  std::string path_;
  FileStatus status_;
  uint64_t offset_ = 0;
  bool has_more_ = false;  ///< The last read did not reach the end.
  bool is_stuck_ = false;  ///< Nothing of such a read was consumed, so another would be wasted.

  // The first and last of the consumed bytes, by which a rewrite is told from an append.
  std::string head_;
  std::string tail_;
};

}  // namespace mlbuild
