#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lineage/lineage.h"
#include "store/shared/shared_cache.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// All that is known of how something was made, in a form that can travel without the lineage database.
struct ProvenanceBundle {
  struct Run {
    RunRecord record;
    MetricHistory history;
    ObservedInputs host_inputs;

    static auto fields(auto& self) { return std::tie(self.record, self.history, self.host_inputs); }
  };

  struct Listing {
    Digest digest;
    Tree tree;

    static auto fields(auto& self) { return std::tie(self.digest, self.tree); }
  };

  /// A run that read the first one's outputs and reported metrics.
  struct Test {
    std::string label;
    std::string run;
    Metrics metrics;
    uint64_t shared_files = 0;  ///< How many of its data files the first run read too.
    Strings shared_paths;       ///< The first few of them.
    std::string user;
    GitState git;

    static auto fields(auto& self) {
      return std::tie(self.label, self.run, self.metrics, self.shared_files, self.shared_paths, self.user,
                      self.git);
    }
  };

  std::vector<Run> runs;           ///< The one that made it, and then those upstream.
  std::vector<Listing> listings;   ///< Of every folder that they read or made.
  std::vector<SharedBlob> hashes;  ///< Of every such file whose bytes could still be found. Sorted by digest.
  std::vector<SharedBlob> kept;    ///< The outputs and the small sources, for a registered version.
  bool is_public = false;          ///< The bundle has no private files or credentials. An older one may.
  std::vector<Attribution> attributions;  ///< Those that cover something which the runs read.
  std::vector<Test> tests;                ///< The latest of each target.

  static auto fields(auto& self) {
    return std::tie(self.runs, self.listings, self.hashes, self.kept, self.is_public, self.attributions,
                    self.tests);
  }

  /// Null for a folder that is not listed.
  const Tree* tree_of(const Content& folder) const;
  /// Empty if it is not known.
  std::string sha256_of(const Content& file) const;
  /// Calls `visit` for a file, or for each file of a folder, with its path below `path`.
  void for_each_file(const std::string& path, const Content& content,
                     const std::function<void(const std::string&, const Content&)>& visit) const;
};

/// Reads the run and all upstream of it, and hashes their files.
ProvenanceBundle make_provenance_bundle(Lineage& lineage, RunNumber run, const Workspace& workspace,
                                        Store& store);

/// Takes credentials, and the params of private files, out of its records.
void make_public(ProvenanceBundle& bundle, const Workspace& workspace, Store& store);

/// Adds its runs to the workspace's lineage.
void import_provenance_bundle(const ProvenanceBundle& bundle, const Workspace& workspace);

}  // namespace mlbuild
