#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "os/fs/scratch_folder.h"
#include "store/layout.h"
#include "store/scan.h"

namespace mlbuild {

/// One build's use of a store. Thread-safe. Its invariants:
///
///  1. A file appears whole, by rename, or not at all.
///  2. A result appears after its blobs, and gc removes it before them.
///  3. Nothing is trusted for its name: a blob is checked on its way out, and a damaged one is removed.
///     A file that cannot be read is neither damaged nor missing: that is thrown, and the file stays.
///  4. gc keeps whatever was written or touched since the oldest running build began.
class Store {
 public:
  enum class Shelf {
    Blobs,    ///< Trimmed by gc.
    Sources,  ///< Code that the lineage names, which gc keeps.
  };

  Store(const std::string& folder, FileDigests& digests);

  const StoreLayout& layout() const { return layout_; }
  FileDigests& digests() { return digests_; }

  /// A free path on the store's filesystem, removed with this object at the latest.
  std::string scratch_path() { return scratch_.new_path(); }
  ScratchFolder& scratch() { return scratch_; }

  static constexpr mode_t kReadOnly = 0444;
  Digest put_bytes(std::string_view bytes, Shelf shelf = Shelf::Blobs, mode_t mode = kReadOnly);

  /// The mode that makes a stored copy no more readable than the file at `original`.
  mode_t mode_for_copy(const std::string& original) const;

  /// Stores the bytes that `write` gives piece by piece.
  Digest put_stream(const std::function<void(const ByteSink&)>& write);

  /// Stores a copy of a file, unless the store has it. Says whether it is there now.
  bool put_copy(const std::string& path, const Digest& digest, Shelf shelf = Shelf::Blobs);

  /// Like `put_copy`, but always reads the file, and shows each chunk to `also`.
  bool put_read(const std::string& path, const Digest& digest, const ByteSink& also);

  /// Moves a file of the scratch folder in, if it has that digest.
  bool put_draft(const std::string& draft, const Digest& digest, bool sync = false);
  /// Moves a scanned file or folder into the store. gc spares only blobs that are newer than a running build,
  /// so a file keeps its time only if it was written after `fresh_since_ns`.
  void put_moved(const std::string& path, const Scan& scan, int64_t fresh_since_ns = INT64_MAX);

  /// Stores a scanned folder and leaves it as it is, by hard links where it can. Nothing may write to it
  /// later.
  void put_linked(const std::string& path, const Scan& scan, bool sync);

  /// Removes a folder of the store. It leaves its place whole, so a kill cannot leave half of it there.
  void remove_folder(const std::string& path);

  /// Whether it is there and sound.
  bool has_blob(const Digest& digest) { return has_sound(layout_.blob(digest), digest); }

  /// Whether all of a file or folder is there, once what `spare` has of it is put back.
  bool has_content(const Content& content, const std::string& spare);

  /// The getters give nothing for a blob that is missing or damaged.
  std::optional<std::string> get_bytes(const Digest& digest);
  std::shared_ptr<const Tree> get_tree(const Digest& digest);
  MetricHistory get_history(const RunRecord& record);

  /// What a successful run printed: from here or, if gc has taken it, from the workspace's folder of logs.
  std::optional<std::string> get_log(const Result& result, const std::string& log_folder);

  /// Writes stored content to the new path `to`. `spare` is where another copy may be, to repair the
  /// store from. Says whether all of it could be had. A file that is larger than `link_above` becomes a
  /// read-only hard link to its blob, if it can.
  bool get_copy(const Content& content, const std::string& to, const std::string& spare = "",
                uint64_t link_above = UINT64_MAX);

  /// The listing of a stored folder, repaired from `spare` if need be.
  std::shared_ptr<const Tree> get_tree(const Content& folder, const std::string& spare);

  /// The results with this storage key, newest first. They differ in their host inputs.
  std::vector<RunRecord> results(const ActionKey& key);

  /// Nothing if the result is no longer stored.
  std::optional<RunRecord> record_of(const Result& result);

  /// Replaces any result with the same key and inputs.
  void put_result(const RunRecord& record, bool sync);

  /// The encoded path sets of a key, and the storage keys that a key stands for. See ResultIndex.
  Strings path_sets(const ActionKey& key) const;
  void put_path_set(const ActionKey& key, const std::string& bytes, bool sync);
  std::vector<ActionKey> aliases(const ActionKey& key) const;
  void put_aliases(const ActionKey& key, const std::vector<ActionKey>& targets);
  void add_alias(const ActionKey& key, const ActionKey& target);

  /// Whether a later run took that one's place before this build began, as with --force in another checkout.
  bool was_replaced(const std::string& run) const { return replaced_.contains(run); }

  /// Removes a result that cannot be served, and those of its blobs that are damaged.
  void discard(const RunRecord& record);

  /// Tells gc that a result is in use now. Says no, with errno set, if it cannot.
  bool note_use(const Result& result) { return touch_file(layout_.results(result.storage_key())); }

  /// Notes the use of many storage keys at once, at the end of a build.
  void note_uses(const std::vector<ActionKey>& keys) noexcept;

 private:
  std::string shelf_path(const Digest& digest, Shelf shelf) const;
  bool has_sound(const std::string& path, const Digest& digest);
  void install(const std::string& draft, const std::string& path, bool sync);
  void put_whole(const std::string& path, std::string_view bytes, bool sync);
  FileLock lock_results(const ActionKey& key) const;
  void write_results(const ActionKey& key, const std::vector<RunRecord>& records, bool sync);
  std::optional<std::string> get_link(const Content& link, const std::string& spare);
  bool get_file(const Content& content, const std::string& to, const std::string& spare, uint64_t link_above);

  StoreLayout layout_;
  FileDigests& digests_;
  ScratchFolder scratch_;

  std::unordered_set<std::string> replaced_;
  std::mutex mutex_;
  std::unordered_set<std::string> written_;                   ///< By `put_bytes`, and so safe from gc.
  std::pair<Digest, std::shared_ptr<const Tree>> last_tree_;  ///< That was slow to decode.
};

}  // namespace mlbuild
