#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>

#include "serve/served_model.h"

namespace mlbuild::trainer {

/// Runs one batch at a time. A request never waits for company: those that arrive while a batch runs make the
/// next. Thread-safe.
class Batcher {
 public:
  struct Job {
    std::shared_ptr<ServedModel> model;
    std::vector<Array> inputs;
    /// Gets the network's results for these inputs, or else what it threw. It must not throw.
    std::function<void(std::vector<Array>, const std::exception_ptr&)> finish;
    /// If so, it is not run, so that clients that give up and try again do not add to an overload.
    std::function<bool()> is_abandoned;
  };

  /// `dispatch` runs work on this thread or another.
  Batcher(int64_t most_samples, std::function<void(std::function<void()>)> dispatch)
      : most_samples_(most_samples), dispatch_(std::move(dispatch)) {}

  void submit(Job job);

  int64_t batches() const { return batches_; }

 private:
  std::vector<Job> take_batch();
  void run(std::span<Job> jobs);
  void work();

  const int64_t most_samples_;
  const std::function<void(std::function<void()>)> dispatch_;
  std::mutex mutex_;
  std::deque<Job> waiting_;
  bool is_running_ = false;
  std::atomic<int64_t> batches_ = 0;
};

}  // namespace mlbuild::trainer
