#include "executors/executor_set.h"

#include "executors/remote/remote_executor.h"

namespace mlbuild {
namespace {

ExecutorSettings local_settings(const Workspace& workspace) {
  const ExecutorSettings* declared = find_named(workspace.executors, "local");
  return declared != nullptr ? *declared : ExecutorSettings{.name = "local"};
}

std::unique_ptr<Cluster> make_cluster(const ClusterContext& site) {
  using Kind = ExecutorSettings::Kind;
  return site.settings.kind == Kind::Slurm ? make_slurm_cluster(site)
         : site.settings.kind == Kind::Ssh ? make_ssh_cluster(site)
                                           : make_kubernetes_cluster(site);
}

}  // namespace

ExecutorSet::ExecutorSet(const Workspace& workspace, const ExecutorOptions& options, Store& store,
                         Worker& worker, const std::function<void(const std::string&)>& notice)
    : chosen_(options.chosen),
      local_(local_settings(workspace), worker, workspace.variables, options.cpus, notice),
      fetch_(local_, store, workspace.variables) {
  for (const ExecutorSettings& settings : workspace.executors) {
    if (settings.kind != ExecutorSettings::Kind::Local) {
      const ClusterContext site{settings,      workspace.cache,
                                workspace.top, workspace.state_folder() + "/executors/" + settings.name,
                                notice,        workspace.variables,
                                store,         options.dry_run};
      add(std::make_unique<RemoteExecutor>(make_cluster(site), worker));
    }
  }
}

void ExecutorSet::add(std::unique_ptr<Executor> executor) {
  const std::string name = executor->platform().settings().name;
  others_[name] = std::move(executor);
}

Executor& ExecutorSet::named(std::string_view name) {
  const auto found = others_.find(name);
  return found != others_.end() ? *found->second : local_;
}

Executor& ExecutorSet::for_target(const Target& target) {
  if (target.kind != Target::Kind::Command) {
    return fetch_;
  }
  return named(target.executor.empty() || chosen_ == "local" ? chosen_ : target.executor);
}

bool ExecutorSet::has_room() {
  return local_.resources().has_room() || std::ranges::any_of(others_, [](const auto& other) {
           return other.second->platform().resources().has_room();
         });
}

}  // namespace mlbuild
