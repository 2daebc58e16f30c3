#include "worker/step_log.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "os/fs/scratch_folder.h"

namespace mlbuild {
namespace {

constexpr uint64_t kLimit = 256 * kMiB;
constexpr size_t kTailSize = 16 * kKiB;
constexpr size_t kLongestDrawing = 64 * kKiB;
constexpr double kSecondsBetweenDrawings = 10;

constexpr size_t kMostDrawings = 64;

}  // namespace

void StepLog::write(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const size_t end = std::min(redrawing_ ? bytes.find_first_of("\r\n") : bytes.find('\r'), bytes.size());
    (redrawing_ ? drawing_ : text).append(bytes.substr(0, end));
    if (end < bytes.size()) {
      redrawing_ = bytes[end] == '\r';
      if (redrawing_) {
        end_drawing();
      }
      text += redrawing_ && drawings_.size() < kMostDrawings ? "" : take_drawings();
      (redrawing_ ? drawing_ : text) += bytes[end];
    }
    bytes.remove_prefix(std::min(end + 1, bytes.size()));
  }
  if (redrawing_ && (drawing_.size() > kLongestDrawing || steady_seconds() > next_drawing_)) {
    text += take_drawings();
    next_drawing_ = steady_seconds() + kSecondsBetweenDrawings;
  }
  append(text);
}

void StepLog::finish() {
  append(take_drawings());
}

void StepLog::end_drawing() {
  // The rest of a drawing whose start is in the file has no carriage return, and so matches no other.
  std::string letters;
  std::ranges::copy_if(drawing_, std::back_inserter(letters),
                       [](unsigned char letter) { return std::isalpha(letter) != 0 || letter == '\r'; });
  std::erase_if(drawings_, [&](const auto& earlier) { return earlier.first == letters; });
  drawings_.emplace_back(std::move(letters), std::exchange(drawing_, {}));
}

std::string StepLog::take_drawings() {
  std::string text;
  for (const auto& [letters, drawing] : std::exchange(drawings_, {})) {
    text += drawing;
  }
  return text + std::exchange(drawing_, {});
}

void StepLog::append(std::string_view text) {
  if (text.empty()) {
    return;
  }
  if (!file_) {
    make_folders(std::string(parent_path(path_)));
    file_ = open_file(path_, O_RDWR | O_CREAT | O_APPEND);
  }
  write_all(file_, text, path_);
  size_ += text.size();
  tail_ += text.substr(text.size() - std::min(text.size(), kTailSize));
  tail_.erase(0, tail_.size() - std::min(tail_.size(), kTailSize));
  if (size_ > kLimit) {
    cut_middle();
  }
}

void StepLog::cut_middle() {
  const uint64_t head = kLimit / 16;
  const uint64_t tail = kLimit / 8;
  const RemovalGuard draft(path_ + ".draft");
  Descriptor shorter = open_file(draft.path(), O_RDWR | O_CREAT | O_TRUNC | O_APPEND);
  const auto copy = [&](uint64_t offset, uint64_t size) {
    for (std::string piece; size > 0; offset += piece.size(), size -= piece.size()) {
      piece.resize(std::min(size, kMiB));
      if (pread(file_.get(), piece.data(), piece.size(), static_cast<off_t>(offset)) < 0) {
        throw system_failure("read", path_);
      }
      write_all(shorter, piece, draft.path());
    }
  };
  left_out_ += size_ - head - marker_size_ - tail;
  const std::string marker =
      fmt::format("\n[mlbuild: {} of this log are left out here]\n", size_text(left_out_));
  copy(0, head);
  write_all(shorter, marker, draft.path());
  copy(size_ - tail, tail);
  rename_file(draft.path(), path_);
  file_ = std::move(shorter);
  marker_size_ = marker.size();
  size_ = head + marker_size_ + tail;
}

std::string StepLog::warning() const {
  return left_out_ == 0 ? ""
                        : fmt::format("its log passed the limit of {}, so {} are left out of its middle",
                                      size_text(kLimit), size_text(left_out_));
}

}  // namespace mlbuild
