#include "worker/staging/file_times.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/text.h"

namespace mlbuild {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

}  // namespace

int64_t time_from_content(const Digest& digest) {
  constexpr int64_t kYear2000 = 946'684'800;
  constexpr uint64_t kTwentyYears = 631'152'000;
  return (kYear2000 + static_cast<int64_t>(digest.low % kTwentyYears)) * kSecond +
         static_cast<int64_t>(digest.high % kSecond);
}

std::vector<int64_t> times_of_writing(const Tree& tree) {
  constexpr int64_t kStep = 1000;  // Python's times are floats, which tell microseconds apart.
  std::vector<std::pair<std::string, size_t>> order;
  order.reserve(tree.size());
  for (const TreeEntry& entry : tree) {
    order.emplace_back(natural_order(entry.path), order.size());
  }
  std::ranges::sort(order, std::greater());
  std::vector<int64_t> times(tree.size());
  // The kernel's coarse clock must be past these when the step writes.
  int64_t time = unix_nanoseconds() - kSecond / 50;
  for (const auto& [name, index] : order) {
    times[index] = time -= kStep;
  }
  return times;
}

void set_time(const std::string& path, int64_t time) {
  const timespec value{time / kSecond, time % kSecond};
  const std::array times{value, value};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace mlbuild
