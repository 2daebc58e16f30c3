#include "sandbox/tracing/host_contents.h"

#include "base/unless_failed.h"
#include "os/fs/files.h"

namespace mlbuild {

Digest HostContents::of(const Access& access) {
  const auto digest = [&] {
    if (access.kind != Access::Kind::Module) {
      return Digest::of(read_file(access.path));
    }
    auto known = folders_.find(access.path);
    if (known == folders_.end() || known->second.first != access.status) {
      PythonFolder listed(access.path, list_folder(access.path));
      known = folders_.insert_or_assign(access.path, std::pair(access.status, std::move(listed))).first;
    }
    return Digest::of(encode(known->second.second.entries_for(access.detail)));
  };
  return unless_failed(digest).value_or(Digest());
}

void HostContents::add_later(Access access) {
  if (!thread_.joinable()) {
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }
  const std::lock_guard lock(mutex_);
  later_.push_back(std::move(access));
  has_work_.notify_one();
}

std::deque<Access> HostContents::finish() {
  thread_ = {};
  done_ = 0;
  return std::exchange(later_, {});
}

void HostContents::run(const std::stop_token& stop) {
  // Waking this thread for each access would cost the step as much as the digest.
  constexpr std::chrono::milliseconds kBatchTime(5);
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return done_ < later_.size(); })) {
    Access& access = later_[done_++];
    lock.unlock();
    access.content = of(access);
    // Since the step looked, it has changed. A file gets a digest that it cannot have; a search gets none,
    // and is then judged by its entries' times.
    if (status_of(access.path) != access.status) {
      access.content = access.kind == Access::Kind::Module ? Digest() : Digest::of(encode(access.content));
    }
    lock.lock();
    if (done_ == later_.size() && !stop.stop_requested()) {
      lock.unlock();
      std::this_thread::sleep_for(kBatchTime);
      lock.lock();
    }
  }
}

}  // namespace mlbuild
