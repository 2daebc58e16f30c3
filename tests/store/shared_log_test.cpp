#include "store/shared/shared_log.h"

#include <map>
#include <random>
#include <set>
#include <thread>

#include "base/unless_failed.h"
#include "support/catch.h"
#include "support/temporary_folder.h"

namespace mlbuild::test {
namespace {

/// Files in memory. Each request waits for a random time, and a writer's may be its last.
class UnsteadyBackend : public CacheBackend {
 public:
  static inline thread_local std::mt19937 random;
  static inline thread_local bool may_die = false;

  bool has(const RemoteFile& file) override {
    const std::unique_lock lock = take_turn();
    return files_.contains(file.name);
  }

  bool get(const std::string& name, const std::string& path, const TransferProgress& /*progress*/) override {
    const std::unique_lock lock = take_turn();
    if (files_.contains(name)) {
      write_file(path, files_[name]);
    }
    return files_.contains(name);
  }

  void put(const std::string& name, const std::string& path, const TransferProgress& /*progress*/) override {
    const std::unique_lock lock = take_turn();
    files_[name] = read_file(path);
  }

 private:
  std::unique_lock<std::mutex> take_turn() {
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 20 == 0 ? 3000 : random() % 100));
    if (may_die && random() % 100 == 0) {
      throw failure("killed");
    }
    return std::unique_lock(mutex_);
  }

  std::mutex mutex_;
  std::map<std::string, std::string> files_;
};

TEST_CASE("a reader that never looks back gets all that twenty writers appended, though some die") {
  const TemporaryFolder folder;
  FileDigests digests(folder.path("digests"));
  Store store(folder.path("store"), digests);
  UnsteadyBackend backend;
  SharedLog log(backend, store, "");
  std::mutex mutex;
  std::set<std::string> appended;
  std::atomic<int> writing = 20;
  std::vector<std::jthread> writers;
  writers.reserve(20);
  for (int writer = 0; writer < 20; ++writer) {
    writers.emplace_back([&, writer] {
      UnsteadyBackend::random.seed(writer);
      UnsteadyBackend::may_die = true;
      for (int i = 0; i < 10; ++i) {
        const std::string id = std::to_string(100 * writer + i);
        if (unless_failed([&] { return log.append({.entries = {{id, {}}}}); })) {
          const std::lock_guard lock(mutex);
          appended.insert(id);
        }
      }
      --writing;
    });
  }
  std::set<std::string> read;
  int64_t cursor = 0;
  for (bool is_last = false; !is_last;) {
    is_last = writing == 0;
    const int64_t end = log.end(cursor).claimed;
    for (int64_t slot = cursor + 1; slot <= end; ++slot) {
      if (const std::optional<LogBatch> batch = log.read(slot).batch) {
        read.insert(batch->entries.at(0).id);
        cursor = slot;
      }
    }
  }
  CHECK(appended.size() > 50);
  CHECK(std::ranges::includes(read, appended));
}

}  // namespace
}  // namespace mlbuild::test
