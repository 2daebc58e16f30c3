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
  struct Observers {
    BuildDisplay& display;
    BuildHistory& history;
    const Clock& clock = Clock::system();
  };

  /// Makes the workspace's state folder and store.
  Engine(const Workspace& workspace, BuildOptions options, Spawner& spawner, const Observers& observers,
         RegisteredResults registered = {});

  /// The part of a request that has to be read. What is left out is known to be cached, and gets no report.
  std::vector<Pattern> narrow(const std::vector<Pattern>& patterns, PackageSet& packages);

  /// Throws, before anything runs, if a target asks for what its executor cannot give. Returns what `narrow`
  /// left out.
  std::vector<const RememberedHit*> prepare(const Graph& graph);

  /// After `prepare`. Gives a report for each of the graph's targets, in order, and then for each trial of a
  /// sweep. They last as long as the engine.
  std::vector<const TargetReport*> build(const Graph& graph);

  /// Whether reads of an earlier build would find the same now.
  bool hold(const RecordedReads& reads, const PackageSet& packages);

  /// Runs bash in the sandbox of a target whose dependencies `build` has built. Returns its exit status.
  int open_shell(const Target& target);

  /// Runs a target whose dependencies `build` has found. It stores no result.
  DiscoveryRun discover(const Target& target, bool refuses_input, JobListener& listener);

  /// Tells the lineage of such a run that was stopped.
  void record_stopped(const Target& target, const DiscoveryRun& discovery);

  /// The packages that a step would meet which may read the whole workspace.
  Strings packages_in_view();

  /// What a target's last result used under `may_read`; null if that is not known.
  std::shared_ptr<const ObservedInputs> last_workspace_inputs(const Label& label);

  Reproduction reproduction(Reproduction::Listings listings) {
    return {context_, actions_, runner_, std::move(listings)};
  }

  InputSources& inputs() { return inputs_; }
  Store& store() { return store_; }
  SharedCache& shared() { return shared_; }
  DataSources& data() { return data_; }
  ExecutorSet& executors() { return executors_; }
  Worker& worker() { return worker_; }
  Environments& environments() { return worker_.environments(); }

 private:
  std::vector<const TargetReport*> run_passes(const Graph& graph);
  Job describe_for_this_machine(const Target& target);
  void copy_outputs_back(const std::vector<const TargetReport*>& reports);
  void drop_old_members(const Graph& graph, const std::vector<const TargetReport*>& reports);

  const Workspace& workspace_;
  const BuildOptions options_;
  const Notice notice_;

  FileDigests digests_;
  Store store_{workspace_.store_folder(), digests_};
  SharedCache shared_{workspace_.cache, workspace_.top, store_, notice_};
  DataSources data_{workspace_, store_, shared_, notice_};
  OutputFolder outputs_;
  LastResultIndex last_results_{LastResultIndex::file_in(workspace_.state_folder())};
  Worker worker_;
  ExecutorSet executors_;
  const BuildContext context_;
  InputSources inputs_;
  ActionFactory actions_{context_, inputs_};
  ResultIndex index_{store_, worker_.analyzer()};
  Cache cache_{context_, worker_.validator(), index_};
  Publisher publisher_{context_, worker_.analyzer(), index_};
  Runner runner_{context_, publisher_, index_};
  Materializer materializer_{context_, cache_};
  TargetBuilder builder_{context_, {actions_, cache_, runner_, materializer_, publisher_}};
  std::optional<UnchangedPackages> unchanged_;
  std::list<Scheduler> passes_;
};

}  // namespace mlbuild
