#pragma once

#include <functional>
#include <string>
#include <vector>

#include "action/run_record.h"
#include "os/fs/lock.h"

namespace mlbuild {

/// Where things are in a store, and its locks. docs/contributing/formats.md describes each part.
class StoreLayout {
 public:
  /// Touches nothing on disk.
  explicit StoreLayout(std::string folder) : folder_(std::move(folder)) {}

  bool exists() const;

  /// Makes an empty store if there is none. Throws if there is one in another format.
  void open() const;

  const std::string& folder() const { return folder_; }
  std::string area(std::string_view name) const;

  std::string blob(const Digest& digest) const { return fanned("blobs", digest); }
  std::string source(const Digest& digest) const { return fanned("sources", digest); }
  std::string results(const ActionKey& key) const { return fanned("results", key.digest); }
  std::string aliases(const ActionKey& key) const { return fanned("aliases", key.digest); }
  std::string path_sets(const ActionKey& key) const { return fanned("path-sets", key.digest); }
  std::string tree(const Digest& digest) const;
  std::string checkpoint(const ActionKey& key, const ActionKey& snapshot) const;
  std::string seeds(const ActionKey& family) const;
  std::string named_cache(std::string_view name) const;

  /// Calls `visit` with the digest and path of each entry of an area that is named by digests.
  void for_each(std::string_view name,
                const std::function<void(const Digest&, const std::string&)>& visit) const;

  /// Held while a step runs, so that a second build waits for its result.
  FileLock lock_key(const ActionKey& key, const std::function<void()>& on_wait) const;

  /// Builds share this while they add or take a result. gc and repair hold it alone.
  FileLock lock_contents(FileLock::Mode mode) const;

 private:
  std::string fanned(std::string_view name, const Digest& digest) const;

  std::string folder_;
};

/// The records in a results file, newest first. Nothing if it is missing or damaged.
/// This and the functions below throw if a file cannot be read.
std::optional<std::vector<RunRecord>> read_results(const std::string& path);

/// The storage keys in an aliases file; none if it is missing or damaged.
std::vector<ActionKey> read_aliases(const std::string& path);

/// A blob's bytes, if they are there and have that digest.
std::optional<std::string> read_checked(const std::string& path, const Digest& digest);

/// The same for a source or blob of up to 1 MiB.
std::optional<std::string> read_small_blob(const StoreLayout& store, const Digest& digest);

/// Every blob that a record needs, the files of its folders too where their listings are sound.
std::vector<Digest> blobs_of(const RunRecord& record, const StoreLayout& layout);

}  // namespace mlbuild
