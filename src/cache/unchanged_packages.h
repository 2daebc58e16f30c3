#pragma once

#include <map>
#include <string>
#include <vector>

#include "cache/cache.h"
#include "workspace/package_set.h"

namespace mlbuild {

/// The targets of a request that were left out of its graph.
struct UnchangedTargets {
  std::vector<ActionKey> keys;
  size_t also_in_graph = 0;  ///< How many of them it has all the same, since others need them.
  double seconds = 0;
};

/// A target, and the hit that it had in this build.
struct CheckedTarget {
  const Target* target;
  const Result* hit;     ///< Null if it had none.
  Digest sources_stamp;  ///< Of its sources' statuses, as they were at the lookup.
};

/// The cache's lookup for whole packages, which spares a large build the reading of those that are unchanged.
///
/// A package is noted when a build has found all its targets cached, and could name every file that this
/// depended on. It is unchanged while stat says the same of those files, its host inputs hold, and the
/// packages that it needs are unchanged. Any other package is read, and its targets are looked up one by one.
class UnchangedPackages {
 public:
  /// Smaller builds are not worth noting.
  static constexpr size_t kFewestTargets = 200;

  UnchangedPackages(Cache& cache, Executor& local, PackageSet& packages)
      : cache_(cache), workspace_(cache.workspace_), local_(local), packages_(packages) {}

  /// The part of the request that is not unchanged.
  std::vector<Pattern> narrow(const std::vector<Pattern>& patterns);

  /// The unchanged targets that the narrowed request's graph does not need.
  UnchangedTargets left_out(const Graph& graph) const;

  /// After the build: notes the packages in which all was cached.
  void remember(const std::vector<CheckedTarget>& checked);

 private:
  struct Entry {
    std::string package;
    Strings needs;
    Strings sources;  ///< From the package's folder, or absolute.
    Strings outputs;  ///< From its folder in mlbuild-out.
    Digest stamp;     ///< Of those, of BUILD.toml, and of the names of the folders beside it.
    std::vector<Digest> host_inputs;
    std::vector<ActionKey> keys;
    double seconds = 0;
    Strings names;  ///< Of its targets. The stamp covers the runs that the lineage has for them.

    static auto fields(auto& self) {
      return std::tie(self.package, self.needs, self.sources, self.outputs, self.stamp, self.host_inputs,
                      self.keys, self.seconds, self.names);
    }
  };

  struct Record {
    Digest circumstances;
    std::vector<Entry> entries;  ///< Sorted by package.

    static auto fields(auto& self) { return std::tie(self.circumstances, self.entries); }
  };

  /// A package that the request covers, as it was before it was read.
  struct Seen {
    FileStatus build_file;
    Digest stamp;
  };

  Digest circumstances() const;
  bool still_holds(const Entry& entry) const;
  void drop_dependents_of_changed();
  bool is_unchanged(const std::string& package) const;
  bool add_target(const CheckedTarget& checked, Entry& entry) const;

  Cache& cache_;
  const Workspace& workspace_;
  Executor& local_;
  PackageSet& packages_;
  std::string file_;  ///< Empty if the request is not of a kind that is narrowed.
  int64_t began_ns_ = 0;
  Record record_;
  std::map<std::string, Seen> seen_;
};

}  // namespace mlbuild
