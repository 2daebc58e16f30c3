#pragma once

#include <list>

#include "engine/repeat/reproduction.h"
#include "engine/scheduler.h"
#include "engine/unchanged_packages.h"

namespace mlbuild {

/// Builds, opens shells and reproduces in one workspace. It makes the parts that do so, and gives each what
/// it needs.
class Engine {
 public:
  /// Makes the workspace's state folder and store.
  Engine(const Workspace& workspace, BuildOptions options, Spawner& spawner, BuildDisplay& display,
         BuildHistory& history, RegisteredResults registered = {}, const Clock& clock = Clock::system());

  /// The part of a request that has to be read. What is left out is known to be cached, and gets no report.
  std::vector<Pattern> narrow(const std::vector<Pattern>& patterns, PackageSet& packages);

  /// Throws, before anything runs, if a target asks for what its executor cannot give. Returns what `narrow`
  /// left out.
  std::vector<const RememberedHit*> prepare(const Graph& graph);

  /// After `prepare`. Gives a report for each of the graph's targets, in order, and then for each trial of a
  /// sweep. They last as long as the engine.
  std::vector<const TargetReport*> build(const Graph& graph);

  /// Runs bash in the sandbox of a target whose dependencies `build` has built. Returns its exit status.
  int open_shell(const Target& target);

  /// Runs a target whose dependencies `build` has found, and shows it `ignored` too. It stores no result.
  DiscoveryRun discover(const Target& target, Strings ignored, JobListener& listener);

  Reproduction reproduction(Reproduction::Listings listings) {
    return {workspace_, store_, shared_, data_, executors_, runner_, display_, std::move(listings)};
  }

  Store& store() { return store_; }
  SharedCache& shared() { return shared_; }
  DataSources& data() { return data_; }
  ExecutorSet& executors() { return executors_; }
  Worker& worker() { return worker_; }
  Environments& environments() { return worker_.environments(); }

 private:
  std::vector<const TargetReport*> run_passes(const Graph& graph);
  void drop_old_members(const Graph& graph, const std::vector<const TargetReport*>& reports);

  const Workspace& workspace_;
  const BuildOptions options_;
  BuildDisplay& display_;
  BuildHistory& history_;
  const Clock& clock_;

  FileDigests digests_;
  Store store_;
  SharedCache shared_;
  DataSources data_;
  OutputFolder outputs_;
  LastResultIndex last_results_;
  Worker worker_;
  ExecutorSet executors_;
  ActionFactory actions_;
  Cache cache_;
  Publisher publisher_;
  Runner runner_;
  Materializer materializer_;
  TargetBuilder builder_;
  std::optional<UnchangedPackages> unchanged_;
  std::list<Scheduler> passes_;
};

}  // namespace mlbuild
