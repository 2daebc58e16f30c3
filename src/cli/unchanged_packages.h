#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/lazy.h"
#include "cli/build_session.h"
#include "workspace/package_set.h"

namespace mlbuild::cli {

/// Spares a large build the reading of packages in which nothing has happened.
///
/// A package is unchanged when a build has found all its targets cached, and could name every file that this
/// depended on. It stays so while stat says the same of those files, its host inputs hold, and the packages
/// that it needs are unchanged. Any other package is read and checked as usual.
class UnchangedPackages {
 public:
  UnchangedPackages(const Workspace& workspace, PackageSet& packages, const Lazy<BuildSession>& session)
      : workspace_(workspace), packages_(packages), session_(session) {}

  static std::string folder_in(const Workspace& workspace) { return workspace.state_folder() + "/settled"; }

  /// The part of the request that is not unchanged.
  std::vector<Pattern> narrow(const std::vector<Pattern>& patterns);
  /// The unchanged targets that the narrowed request's graph does not need.
  UnchangedTargets left_out(const Graph& graph) const;
  /// Notes the packages that this build showed to be unchanged.
  void remember(const std::vector<const TargetReport*>& reports);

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
  bool add_target(const TargetReport& report, Entry& entry) const;

  const Workspace& workspace_;
  PackageSet& packages_;
  const Lazy<BuildSession>& session_;
  std::string file_;  ///< Empty if the request is not of a kind that is narrowed.
  int64_t began_ns_ = 0;
  Record record_;
  std::map<std::string, Seen> seen_;
};

}  // namespace mlbuild::cli
