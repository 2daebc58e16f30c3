#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/text.h"
#include "os/fs/files.h"

namespace mlbuild::ui {

/// Reads lines out of the middle of logs that may be long, and may grow. A line is given as a terminal would
/// show it, without colours. Thread-safe.
class LogReader {
 public:
  struct Window {
    int64_t total = 0;  ///< Of the log's lines.
    int64_t first = 0;
    Strings lines;
  };

  /// Lines count from 0. With a negative `first`, the window ends with the log. A missing log is empty.
  Window read(const std::string& path, int64_t first, int64_t count);

  /// The lines that hold the text, in any case; the first `most` of them.
  static std::vector<int64_t> find(const std::string& path, const std::string& text, size_t most);

  /// Where a line starts.
  struct Mark {
    int64_t line = 0;
    uint64_t offset = 0;
  };

 private:
  struct Index {
    uint64_t inode = 0;
    std::vector<Mark> marks{Mark()};
  };

  std::mutex mutex_;
  std::map<std::string, Index> indexes_;
};

}  // namespace mlbuild::ui
