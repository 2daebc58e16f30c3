#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "store/shared/shared_blobs.h"
#include "workspace/settings/settings.h"

namespace mlbuild {

/// A file of the store's `outlines`: the digests of a Python text's functions. It stands in for a private
/// text.
struct SharedOutline {
  std::string folder;
  Digest text;
  std::string bytes;

  static auto fields(auto& self) { return std::tie(self.folder, self.text, self.bytes); }
};

struct SharedResult {
  RunRecord record;
  std::vector<SharedBlob> blobs;
  std::vector<SharedOutline> outlines;

  static auto fields(auto& self) { return std::tie(self.record, self.blobs, self.outlines); }
};

/// How a path set tells whether a Python file is the same.
enum class Granularity : uint8_t { Bytes, Functions };

/// How a result is found: see ResultIndex.
struct IndexEntry {
  std::string path_set;  ///< Encoded.
  ActionKey strong_key;
};

/// A stored result, as far as it may be published.
struct Upload {
  RunRecord record;
  Manifest manifest;          ///< The true one, whose digest names the result.
  bool only_if_new = false;   ///< Not if the cache has it, or a later one.
  std::set<Digest> withheld;  ///< The Python texts that stay here.
  std::vector<SharedOutline> outlines;
  std::vector<IndexEntry> index;
};

/// One build's use of the shared cache. Thread-safe. Trouble with the cache is never thrown: it is told once,
/// and from then on the cache is not asked.
class SharedCache {
 public:
  SharedCache(const CacheSettings& settings, const std::string& top, Store& store,
              std::function<void(const std::string&)> notice);
  SharedCache(const SharedCache&) = delete;
  SharedCache& operator=(const SharedCache&) = delete;
  ~SharedCache();

  bool is_readable() const { return remote_ && !down_; }
  bool is_writable() const { return is_readable() && writes_; }

  /// For work that cannot go on without the cache, and so wants its trouble thrown. Null if there is none.
  CacheBackend* remote() const { return remote_.get(); }

  /// For work on `remote()` that a build can do without. Says whether it was done.
  bool attempt(bool writes, const std::function<void()>& work);

  using Take = std::function<bool(const RunRecord&)>;
  using StrongKeys = std::function<std::vector<ActionKey>(const Strings& path_sets, Granularity)>;

  /// Offers the results for a manifest, and for the strong keys of its path sets, until `take` says yes.
  /// Their logs, metrics and listings are in the store by then, but not their files.
  bool find(const Manifest& manifest, const Take& take, const StrongKeys& strong_keys = {});

  /// Brings the files of a run that `find` offered into the store, and does nothing for any other run. If
  /// that fails, its storage key is not offered again, and the next upload for it repairs the cache.
  bool supply(const std::string& run, const Content& content);

  /// Brings an output of any run, or a file of one, into the store: from that run's result, or from another
  /// with the same key and bytes. Says whether it could.
  bool supply_output(const RunRecord& record, const Content& content);

  /// Whether a release that shares runs has uploaded that run's result. It throws the cache's trouble.
  bool has_result_of(const std::string& run);

  /// Whether the files of a run that `find` offered could be had. It downloads none.
  bool has_files(const std::string& run);

  /// Uploads it in the background.
  void upload_result(Upload upload);
  /// The stored record of a hit, unless the cache has it or a later one. That it does is believed for a day.
  std::optional<RunRecord> record_to_offer(const Result& result);
  /// Until when that gives nothing, in nanoseconds since 1970.
  int64_t believed_until(const Result& result);
  /// Waits for the uploads.
  void finish();

  /// Downloading and uploading say whether all the blobs are there afterwards.
  bool download(const std::vector<SharedBlob>& blobs);
  bool upload(const std::vector<SharedBlob>& blobs, bool even_if_there = false);

 private:
  bool offer(const SharedResult& result, const Take& take);
  bool is_distrusted(const ActionKey& key);
  Strings ask_path_sets(const Manifest& manifest);
  void list_path_sets(const Upload& upload);
  std::vector<SharedResult> ask_results(const Manifest& manifest, const ActionKey& storage_key);
  std::shared_ptr<const SharedResult> offered(const std::string& run);
  std::vector<SharedResult> read_memo(const ActionKey& key) const;
  std::string memo_path(const ActionKey& key) const;
  void write_memo(const ActionKey& key, const std::vector<SharedResult>& results);
  std::optional<SharedResult> read_result(const SharedBlob& blob, const ActionKey& key);
  bool download_of(const SharedResult& result, const std::vector<Digest>& digests);
  std::vector<ActionKey> list_result(const Manifest& manifest, const ActionKey& storage_key,
                                     const SharedBlob& own, const SharedResult& result);
  void publish(Upload next);

  std::string url_;
  std::unique_ptr<CacheBackend> remote_;
  Store& store_;
  std::function<void(const std::string&)> notice_;
  std::atomic<bool> writes_;
  std::atomic<bool> down_ = false;
  std::atomic<bool> warned_ = false;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const SharedResult>> offered_;  ///< By run.
  std::set<ActionKey> distrusted_;  ///< The storage keys of results whose files could not be had.
  std::set<ActionKey> to_repair_;   ///< The keys of those results.
  std::deque<Upload> to_upload_;
  std::condition_variable queued_;
  bool closing_ = false;
  std::vector<std::thread> uploaders_;
};

}  // namespace mlbuild
