#pragma once

#include <map>
#include <memory>

#include "executors/fetch.h"
#include "executors/local.h"
#include "workspace/workspace.h"

namespace mlbuild {

struct ExecutorOptions {
  int cpus = 1;          ///< To hand out on this machine.
  std::string chosen;    ///< For the targets that name none; "local" also overrides those that do.
  bool dry_run = false;  ///< No machine is to be started.
};

/// The executors of one build: this machine, and those of workspace.toml.
class ExecutorSet {
 public:
  ExecutorSet(const Workspace& workspace, const ExecutorOptions& options, Store& store, Worker& worker,
              const std::function<void(const std::string&)>& notice);

  /// Call it before the build.
  void add(std::unique_ptr<Executor> executor);

  /// Adds an executor that takes the steps that name no executor.
  void add_default(std::unique_ptr<Executor> executor) { others_[chosen_] = std::move(executor); }

  LocalExecutor& local() { return local_; }
  Executor& fetch() { return fetch_; }

  /// This machine for a name that is not a remote executor's.
  Executor& named(std::string_view name);
  Executor& for_target(const Target& target);

  /// Whether any might take another step.
  bool has_room();

 private:
  std::string chosen_;
  LocalExecutor local_;
  FetchExecutor fetch_;
  std::map<std::string, std::unique_ptr<Executor>, std::less<>> others_;
};

}  // namespace mlbuild
