#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace mlbuild {

size_t processor_count() {
  static const size_t count = [] {
    cpu_set_t allowed;
    const bool known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
    return std::max<size_t>(1, known ? CPU_COUNT(&allowed) : std::thread::hardware_concurrency());
  }();
  return count;
}

void parallel_for(size_t count, size_t batch, const std::function<void(size_t)>& work, size_t most_threads) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr error;
  size_t error_index = count;

  const auto drain = [&] {
    for (size_t start = next.fetch_add(batch); start < count; start = next.fetch_add(batch)) {
      for (size_t i = start; i < std::min(start + batch, count); ++i) {
        try {
          work(i);
        } catch (...) {
          const std::lock_guard lock(mutex);
          if (i < error_index) {
            error_index = i;
            error = std::current_exception();
          }
          next = count;
          return;
        }
      }
    }
  };

  {
    const size_t threads = std::min(most_threads, (count + batch - 1) / batch);
    std::vector<std::jthread> others;
    for (size_t i = 1; i < threads; ++i) {
      others.emplace_back(drain);
    }
    drain();
  }
  if (error) {
    std::rethrow_exception(error);
  }
}

}  // namespace mlbuild
