#include "engine/context.h"

#include <functional>
#include "base/path.h"
#include "os/machine.h"

namespace mlbuild {

BuildContext::BuildContext(BuildPlaces where, BuildOptions how, Spawner& spawner, BuildDisplay& shown_on,
                           BuildHistory& kept_in)
    : places(std::move(where)),
      options(std::move(how)),
      display(shown_on),
      history(kept_in),
      digests(join_path(places.state, "file-digests")),
      store(places.store, digests),
      outputs(places.outputs, store),
      memory(TargetMemory::file_in(places.state)),
      host(places.top, store),
      executor(spawner, store, host, places.root),
      environments(store, {places.pins, places.on_disk, places.top,
                           std::bind_front(&StepRunner::run_in_image, &executor),
                           std::bind_front(&BuildDisplay::notice, &display)}),
      trainer(Trainer::find),
      gpus(find_gpus),
      shared(places.cache, places.top, store, std::bind_front(&BuildDisplay::notice, &display)) {
  for (const ExecutorSettings& settings : places.executors) {
    if (settings.kind != ExecutorSettings::Kind::Local) {
      const ClusterSite site{settings, places.top, places.state + "/executors/" + settings.name,
                             std::bind_front(&BuildDisplay::notice, &display), options.dry_run};
      far.try_emplace(settings.name, site, store);
    }
  }
}

RemoteExecutor* BuildContext::executor_for(const Target& target) {
  const auto found =
      far.find(target.executor.empty() || options.executor == "local" ? options.executor : target.executor);
  return found == far.end() || target.kind != Target::Kind::Command ? nullptr : &found->second;
}

void BuildContext::save_memory() {
  digests.save();
  if (!options.dry_run) {
    memory.save();
  }
}

}  // namespace mlbuild
