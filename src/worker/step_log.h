#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/units.h"
#include "os/fs/descriptor.h"

namespace mlbuild {

/// How the lines of a step's nodes other than 0 start.
constexpr std::string_view kOtherNodeMark = "[node ";

/// Keeps what a step prints in a file of bounded size. Of a line that is drawn again and again, as by a
/// progress bar, it keeps now and then the last drawing with each wording, so that `scrape` finds the same
/// last values. Past the limit it keeps the head and the tail.
class StepLog {
 public:
  /// The file is made at the first write.
  explicit StepLog(std::string path) : path_(std::move(path)) {}

  /// Call it now and then with nothing, too, so that a bar that stands still reaches the file.
  void write(std::string_view bytes);

  void finish();

  /// The last few lines.
  const std::string& tail() const { return tail_; }

  /// Says how much was left out; empty if nothing was.
  std::string warning() const;

 private:
  void end_drawing();
  std::string take_drawings();
  void append(std::string_view text);
  void cut_middle();

  std::string path_;
  Descriptor file_;
  uint64_t size_ = 0;
  uint64_t left_out_ = 0;
  size_t marker_size_ = 0;
  std::string tail_;
  bool redrawing_ = false;

  // What the file still lacks of the present line.
  std::vector<std::pair<std::string, std::string>> drawings_;  ///< Each with its letters.
  std::string drawing_;
  double next_drawing_ = steady_seconds() + 1;
};

}  // namespace mlbuild
