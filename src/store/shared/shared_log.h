#pragma once

#include <optional>

#include "store/shared/shared_blobs.h"

namespace mlbuild {

struct LogEntry {
  std::string id;  ///< An entry may be appended more than once.
  SharedBlob blob;

  static auto fields(auto& self) { return std::tie(self.id, self.blob); }
};

/// What one writer put into one slot of the log.
struct LogBatch {
  int64_t slot = 0;
  int64_t previous = 0;  ///< The last slot before it that holds a batch, so that a reader can tell a loss.
  std::vector<LogEntry> entries;
  std::vector<int64_t> repairs;  ///< Damaged or lost slots whose entries it has again.

  static auto fields(auto& self) { return std::tie(self.slot, self.previous, self.entries, self.repairs); }
};

/// An append-only list in a shared cache, for any number of writers. It needs no listing, lock or conditional
/// write: only that a file which has been written is then read. Slots count from 1, and contention or a kill
/// leaves some of them empty. Trouble with the cache is thrown. Thread-safe.
class SharedLog {
 public:
  SharedLog(CacheBackend& remote, Store& store, std::string name)
      : remote_(remote), store_(store), name_(std::move(name)) {}

  /// Returns the batch's slot. Every reader gets the batch afterwards, however far it had read.
  int64_t append(LogBatch batch);

  struct End {
    int64_t filled = 0;   ///< A late slot that holds a batch.
    int64_t claimed = 0;  ///< The last that a writer has taken. No reader needs to see earlier ones again.
  };
  /// `known` is a slot that holds a batch, or 0.
  End end(int64_t known = 0);

  struct Slot {
    std::optional<LogBatch> batch;
    bool is_damaged = false;
  };
  Slot read(int64_t slot);

  /// The name of a slot's batch in the cache.
  std::string batch_file(int64_t slot) const { return file_of("batch", slot); }

 private:
  std::string file_of(std::string_view part, int64_t slot) const;
  bool has(std::string_view part, int64_t slot);
  std::optional<std::string> get(std::string_view part, int64_t slot);
  void put(std::string_view part, int64_t slot, std::string_view bytes);
  bool win(int64_t slot);

  CacheBackend& remote_;
  Store& store_;
  std::string name_;
};

}  // namespace mlbuild
