#include "store/shared/transfers.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/parallel.h"
#include "base/units.h"
#include "os/process/interrupt.h"
#include "os/process/wait_notice.h"

namespace mlbuild {

void transfer_each(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t kParallelTransfers = 8;
  parallel_for(count, 1, work, kParallelTransfers);
}

TransferMeter::TransferMeter(std::string what, uint64_t total_bytes)
    : what_(std::move(what)), total_(total_bytes), last_told_(steady_seconds()) {}

void TransferMeter::measure(uint64_t size, const std::function<void(const TransferProgress&)>& transfer) {
  throw_if_interrupted();
  uint64_t counted = 0;
  const TransferProgress progress = [&](uint64_t done, uint64_t /*total*/) {
    throw_if_interrupted();
    const uint64_t before = std::exchange(counted, std::clamp(done, counted, size));
    add(counted - before);
  };
  transfer(progress);
  add(size - counted);
}

void TransferMeter::add(uint64_t bytes) {
  constexpr double kSecondsBetweenNotices = 2;
  const uint64_t done = done_ += bytes;
  const double now = steady_seconds();
  double last = last_told_;
  if (now > last + kSecondsBetweenNotices && last_told_.compare_exchange_strong(last, now)) {
    announce_activity(fmt::format("{}: {} of {}", what_, size_text(done), size_text(total_)));
  }
}

}  // namespace mlbuild
