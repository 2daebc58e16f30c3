#include "ui/log_reader.h"

#include <unistd.h>

#include "base/units.h"
#include "os/fs/optional_file.h"

namespace mlbuild::ui {
namespace {

using Mark = LogReader::Mark;

constexpr size_t kBytesBetweenMarks = 64 * kKiB;
constexpr size_t kLongestShownLine = 16 * kKiB;

/// Calls `visit` with each line from there on, an unfinished last one too, until it says no.
void scan_lines(const Descriptor& file, Mark start,
                const std::function<bool(const Mark&, std::string_view)>& visit) {
  std::string chunk(kBytesBetweenMarks, '\0');
  std::string begun;
  uint64_t offset = start.offset;
  for (ssize_t size = 0;
       (size = pread(file.get(), chunk.data(), chunk.size(), static_cast<off_t>(offset))) > 0;) {
    std::string_view rest(chunk.data(), size);
    offset += size;
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos; begun.clear()) {
      if (!visit(start, begun.empty() ? rest.substr(0, end) : begun.append(rest.substr(0, end)))) {
        return;
      }
      rest.remove_prefix(end + 1);
      start = {start.line + 1, offset - rest.size()};
    }
    begun += begun.size() < kLongestShownLine ? rest : "";
  }
  if (offset > start.offset) {
    visit(start, begun);
  }
}

std::string as_shown(std::string_view line) {
  line = line.substr(0, line.find_last_not_of('\r') + 1);
  line = line.substr(line.rfind('\r') + 1);
  std::string shown;
  for (size_t escape = 0; (escape = line.find("\x1b[")) != std::string_view::npos;) {
    shown += line.substr(0, escape);
    line.remove_prefix(std::min(line.find_first_not_of("0123456789;?", escape + 2), line.size() - 1) + 1);
  }
  return shown.append(line).size() > kLongestShownLine ? shown.substr(0, kLongestShownLine) + "..." : shown;
}

}  // namespace

LogReader::Window LogReader::read(const std::string& path, int64_t first, int64_t count) {
  constexpr size_t kMostIndexes = 64;
  const Descriptor file = open_if_present(path);
  if (!file) {
    return {};
  }
  const std::lock_guard lock(mutex_);
  if (indexes_.size() > kMostIndexes) {
    indexes_.clear();
  }
  Index& index = indexes_[path];
  // A log that passes its limit is replaced by a shorter one.
  if (const FileStatus status = status_of(file);
      status.inode != index.inode || status.size < index.marks.back().offset) {
    index = {status.inode};
  }
  Window window{index.marks.back().line};
  scan_lines(file, index.marks.back(), [&](const Mark& start, std::string_view /*line*/) {
    if (start.offset >= index.marks.back().offset + kBytesBetweenMarks) {
      index.marks.push_back(start);
    }
    window.total = start.line + 1;
    return true;
  });
  window.first = std::max<int64_t>(0, first < 0 ? window.total - count : std::min(first, window.total));
  const Mark& before = *std::prev(std::ranges::upper_bound(index.marks, window.first, {}, &Mark::line));
  scan_lines(file, before, [&](const Mark& start, std::string_view line) {
    if (start.line >= window.first && start.line < window.total) {
      window.lines.push_back(as_shown(line));
    }
    return start.line + 1 < window.first + count;
  });
  return window;
}

std::vector<int64_t> LogReader::find(const std::string& path, const std::string& text, size_t most) {
  const std::string wanted = lowercase(text);
  std::vector<int64_t> lines;
  scan_lines(open_if_present(path), {}, [&](const Mark& start, std::string_view line) {
    if (contains(lowercase(as_shown(line)), wanted)) {
      lines.push_back(start.line);
    }
    return lines.size() < most;
  });
  return lines;
}

}  // namespace mlbuild::ui
