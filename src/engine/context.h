#pragma once

#include <string>

#include "base/lazy.h"
#include "engine/events.h"
#include "engine/target_memory.h"
#include "environment/host.h"
#include "exec/local_executor.h"
#include "store/output_folder.h"

namespace mlbuild {

struct BuildOptions {
  int jobs = 1;
  bool keep_going = false;
  bool dry_run = false;
  bool force = false;  ///< Of the requested targets.
  bool check = false;
  bool keep_failed = false;
};

/// Absolute paths.
struct BuildPlaces {
  std::string top;
  std::string root;
  std::string state;
  std::string store;
  std::string outputs;
  std::string logs;
};

/// What the parts of the engine share during one build. All of it is thread-safe.
struct BuildContext {
  BuildContext(BuildPlaces where, BuildOptions how, Spawner& spawner, BuildDisplay& shown_on,
               BuildHistory& kept_in);

  /// Writes what speeds up the next build. Call it last, once the history is safely written: a target
  /// that is remembered is not told to the history again.
  void save_memory();

  const BuildPlaces places;
  const BuildOptions options;
  BuildDisplay& display;
  BuildHistory& history;

  FileDigests digests;
  Store store;
  OutputFolder outputs;
  TargetMemory memory;
  Host host;
  LocalExecutor executor;
  Lazy<Trainer> trainer;
  Lazy<Strings> gpus;
};

}  // namespace mlbuild
