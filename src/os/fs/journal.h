#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.h"

namespace mlbuild {

/// A table on disk, read whole at the start and appended to at the end. It may forget: after damage, or
/// when two processes save at once. So it suits only facts that can be worked out again.
class Journal {
 public:
  explicit Journal(std::string path);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  /// Thread-safe. The view lasts until the next `save`.
  std::optional<std::string_view> find(const Digest& key) const;
  void put(const Digest& key, std::string_view value);

  /// Never fails: what cannot be written is forgotten. No other call may run beside it.
  void save() noexcept;

 private:
  /// Rows of key, size and value, with an open-addressed index of their addresses.
  class Index {
   public:
    void reserve(size_t rows);
    const char* find(const Digest& key) const;
    void insert(const char* row);
    const std::vector<const char*>& slots() const { return slots_; }
    size_t size() const { return size_; }

   private:
    size_t slot_of(const Digest& key) const;

    std::vector<const char*> slots_ = std::vector<const char*>(64);
    size_t size_ = 0;
  };

  std::string live_rows() const;

  std::string path_;
  std::string_view mapped_;
  Index saved_;
  size_t rows_in_file_ = 0;
  bool damaged_ = false;

  mutable std::mutex mutex_;
  std::atomic<bool> has_new_ = false;
  std::vector<std::string> new_rows_;  ///< Blocks that never grow past their capacity, so rows stay put.
  Index new_;
};

}  // namespace mlbuild
