#pragma once

#include <map>
#include <mutex>

#include "store/data_version.h"
#include "store/shared/shared_cache.h"
#include "workspace/settings/tracked_paths.h"

namespace mlbuild {

/// The versions of data in the store and in the shared cache. Trouble with either is thrown. Thread-safe.
class DataVersions {
 public:
  DataVersions(Store& store, SharedCache& shared) : store_(store), shared_(shared) {}

  /// Stores a scanned file or folder, safe from gc, and returns its version. What `earlier` has is not read
  /// again.
  std::string add(const std::string& path, const Scan& scan, const DataVersion* earlier);

  /// From the store alone; null if it is not there.
  std::shared_ptr<const DataVersion> find(const std::string& version) const;

  /// From the store, or else the shared cache.
  std::shared_ptr<const DataVersion> get(const TrackedPath& tracked);

  /// The versions that the store has.
  Strings all() const;

  /// Tells gc to keep a version's files.
  void keep(const std::string& version, const DataVersion& data) const;

  /// The versions whose files gc keeps.
  Strings kept() const;

  /// Lets gc remove a version's files. Unless `is_pushed`, the version is also forgotten, so that a pull no
  /// longer counts on it for the files that it would replace.
  void free(const std::string& version, bool is_pushed) const;

  /// Brings into the store those of these files that the version has.
  void fetch(const TrackedPath& tracked, const std::vector<Digest>& digests);

  /// Uploads what the cache lacks of a version, or all of it, and returns that. `spare` is where the user's
  /// copy may be.
  std::vector<SharedBlob> push(const TrackedPath& tracked, const std::string& spare, bool even_if_there);

  /// Whether the shared cache has the version and all its files, by their sizes or, with `reads_files`, by
  /// their bytes. Nothing if there is no shared cache.
  std::optional<bool> is_pushed(const std::string& version, bool reads_files = false) const;

 private:
  std::string kept_list(const std::string& version) const;
  /// The encoded version as the shared cache has it; nothing if that lacks it, or has it damaged.
  std::optional<std::string> download(const std::string& version) const;
  void put(const std::string& version, std::string_view bytes) const;
  SharedBlob copy_in(const std::string& path, const Content& content, const TransferProgress& progress);
  Error unavailable(const TrackedPath& tracked) const;

  Store& store_;
  SharedCache& shared_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const DataVersion>> got_;
};

size_t count_files(const Content& content, const Tree& tree);

/// Calls `visit` with each file of a file or folder, and its path from `path`.
void for_each_file(const std::string& path, const Content& content, const Tree& tree,
                   const std::function<void(const std::string&, const Content&)>& visit);

}  // namespace mlbuild
