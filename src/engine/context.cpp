#include "engine/context.h"

#include "base/path.h"
#include "os/machine.h"

namespace mlbuild {

BuildContext::BuildContext(BuildPlaces where, BuildOptions how, Spawner& spawner, BuildDisplay& shown_on,
                           BuildHistory& kept_in)
    : places(std::move(where)),
      options(how),
      display(shown_on),
      history(kept_in),
      digests(join_path(places.state, "file-digests")),
      store(places.store, digests),
      outputs(places.outputs, store),
      memory(TargetMemory::file_in(places.state)),
      host(places.top, store),
      executor(spawner, store, host, places.root),
      trainer(Trainer::find),
      gpus(find_gpus) {}

void BuildContext::save_memory() {
  digests.save();
  if (!options.dry_run) {
    memory.save();
  }
}

}  // namespace mlbuild
