#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "os/net/http.h"

namespace mlbuild {

using Notice = std::function<void(const std::string&)>;

/// Calls `work(i)` for each i below `count`. Transfers wait for the network, so more of them run at once than
/// there are processors. The first to throw stops the rest.
void transfer_each(size_t count, const std::function<void(size_t)>& work);

/// Says every few seconds how far a long transfer has come. Thread-safe.
class TransferMeter {
 public:
  /// `what` is such as "uploading to the shared cache".
  TransferMeter(std::string what, uint64_t total_bytes);

  /// Runs the transfer of one file, which may report its progress. Throws at an interrupt.
  void measure(uint64_t size, const std::function<void(const TransferProgress&)>& transfer);

 private:
  void add(uint64_t bytes);

  std::string what_;
  uint64_t total_;
  std::atomic<uint64_t> done_ = 0;
  std::atomic<double> last_told_;
};

}  // namespace mlbuild
