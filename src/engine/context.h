#pragma once

#include <string>
#include <unordered_set>

#include "base/lazy.h"
#include "engine/events.h"
#include "engine/target_memory.h"
#include "environment/environments.h"
#include "environment/host.h"
#include "executors/remote.h"
#include "store/output_folder.h"
#include "store/shared_cache.h"
#include "worker/step_runner.h"

namespace mlbuild {

struct BuildOptions {
  int jobs = 1;
  bool keep_going = false;
  bool dry_run = false;
  bool force = false;  ///< Of the requested targets.
  bool check = false;
  bool keep_failed = false;
  std::string executor;  ///< For the targets that name none; "local" also overrides those that do.
};

/// Absolute paths.
struct BuildPlaces {
  std::string top;
  std::string root;
  std::string state;
  std::string store;
  std::string outputs;
  std::string logs;
  PathFinder on_disk;
  std::shared_ptr<const Lockfile> pins;
  CacheSettings cache;
  std::vector<ExecutorSettings> executors;
};

/// What the parts of the engine share during one build. All of it is thread-safe.
struct BuildContext {
  BuildContext(BuildPlaces where, BuildOptions how, Spawner& spawner, BuildDisplay& shown_on,
               BuildHistory& kept_in);

  /// Writes what speeds up the next build.
  void save_memory();

  /// Null for this machine.
  RemoteExecutor* executor_for(const Target& target);

  const BuildPlaces places;
  const BuildOptions options;
  BuildDisplay& display;
  BuildHistory& history;

  FileDigests digests;
  Store store;
  OutputFolder outputs;
  TargetMemory memory;
  Host host;
  StepRunner executor;
  Environments environments;
  Lazy<Trainer> trainer;
  Lazy<Strings> gpus;
  SharedCache shared;
  std::map<std::string, RemoteExecutor, std::less<>> far;

  // These two are set before the build.
  std::unordered_set<const Target*> requested;
  /// The run behind NAME@VERSION, with its outputs brought into the store.
  std::function<Result(const std::string&)> registered;
};

}  // namespace mlbuild
