#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

namespace mlbuild {

/// The processors that this process may run on.
size_t processor_count();

constexpr size_t kMostWorkingThreads = 16;

/// Calls `work(i)` for each i below `count`, `batch` at a time on each thread.
/// If calls throw, the exception of the lowest i is rethrown, so errors do not depend on timing.
void parallel_for(size_t count, size_t batch, const std::function<void(size_t)>& work,
                  size_t most_threads = std::min(processor_count(), kMostWorkingThreads));

}  // namespace mlbuild
