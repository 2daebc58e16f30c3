#pragma once

#include <mutex>
#include <unordered_map>

#include "base/lazy.h"
#include "engine/build_context.h"
#include "workspace/git/git.h"

namespace mlbuild {

/// A file or folder of the user's that a target declares.
struct OwnFile {
  Content content;
  LocalFile local;
  std::vector<Named<std::string>> data_versions;
};

/// The declared sources and inputs of one build, as they were when it began. Paths are from the root.
/// Thread-safe.
class FrozenSources {
 public:
  FrozenSources(const BuildContext& context, const Lazy<GitIgnore>& git) : context_(context), git_(git) {}

  /// The first read of a path stands for the whole build. Throws if nothing is there.
  const OwnFile& read(const std::string& path) { return source_at(path).file; }

  /// Stores those of its files that are small and that git does not ignore, so that they outlast an edit.
  void keep(const std::string& path, Store::Shelf shelf);

  /// The digests of all the files that `keep` may have stored.
  std::vector<Digest> kept();

  /// Points a job that is about to run at copies of the files that have changed. Throws if one was not kept.
  /// A large folder that was compared a moment ago is compared again only if a file `has_changed`.
  void restore(Job& job, bool has_changed);

 private:
  struct Source {
    std::mutex mutex;
    bool is_read = false;
    OwnFile file;
    Scan scan;  ///< Of the part that was on the disk.
    bool is_kept = false;
    std::unordered_map<std::string, int64_t> times;  ///< Of what was kept, by the path below the source.
    LocalFile present;                               ///< The original, or the copy that stands for it.
    double trusted_until = 0;                        ///< When `present` has to be compared again.
  };

  Source& source_at(const std::string& path);
  Scan scan(const std::string& path, Source& source);
  Scan frozen_scan(const std::string& path, Source& source);
  LocalFile copy_of(const std::string& path, const Source& source, const Scan& wanted);

  const BuildContext& context_;
  const Lazy<GitIgnore>& git_;
  std::mutex mutex_;
  std::unordered_map<std::string, Source> sources_;
};

}  // namespace mlbuild
