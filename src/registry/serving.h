#pragma once

#include "environment/trainer.h"
#include "os/process/program.h"
#include "registry/registry.h"

// Gives registered versions to the trainer's server.
namespace mlbuild {

/// Makes a new folder with the version's files below files/, and version.json. `alias` may be empty.
void lay_out_for_serving(Registry& registry, const Registry::Found& found, const std::string& alias,
                         Store& store, const std::string& folder);

/// How to start the trainer outside a step, on that many threads of the CPU or else on the first GPU.
Invocation trainer_invocation(const Trainer& trainer, Strings arguments, int threads, bool on_gpu);

/// The message of a trainer that has failed.
Error trainer_failure(const Completion& completion);

/// Writes a folder that builds into an image of the server and the version, with manifests for Kubernetes. It
/// appears whole or not at all, and nothing may be at `folder`, an absolute path.
void export_to_docker(Registry& registry, const Registry::Found& found, Store& store,
                      const std::string& folder);

}  // namespace mlbuild
