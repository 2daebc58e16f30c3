#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

namespace mlbuild {

/// A value that is made at its first use, from any thread. If making it throws, the next use tries again.
template <class T>
class Lazy {
 public:
  explicit Lazy(std::function<T()> make) : make_(std::move(make)) {}

  T& get() const {
    if (!ready_.load(std::memory_order_acquire)) {
      const std::lock_guard lock(mutex_);
      if (!value_) {
        value_.reset(new T(make_()));  // make_unique would need T to be movable
        ready_.store(true, std::memory_order_release);
      }
    }
    return *value_;
  }

  T* operator->() const { return &get(); }
  bool is_made() const { return ready_; }

 private:
  std::function<T()> make_;
  mutable std::mutex mutex_;
  mutable std::atomic<bool> ready_ = false;
  mutable std::unique_ptr<T> value_;
};

}  // namespace mlbuild
