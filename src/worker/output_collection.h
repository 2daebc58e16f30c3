#pragma once

#include "sandbox/sandbox_spec.h"
#include "worker/job.h"
#include "worker/staged_files.h"

namespace mlbuild {

struct Collection {
  Strings warnings;
  bool passed_over = false;  ///< An output was written in the working folder too, with something else in it.
};

/// After a step has succeeded, brings its outputs to their places in `folder`, in a shape that can be stored.
/// An output that is unwritten or empty there is taken from the working folder. A link to the step's inputs
/// or to what else it wrote becomes a copy; any other link that would end with the step is dropped, as are
/// sockets and pipes.
Collection collect_outputs(const Action& action, const std::string& folder, const SandboxSpec& spec,
                           const StagedFiles& staged);

/// The files and links that a step wrote in its working tree, from the root of that.
Strings written_files(const std::string& folder, const StagedFiles& staged);

/// Links all that a step left in its outputs and working tree into the new folder `to`.
/// Says whether there was any.
bool collect_leftovers(const Action& action, const std::string& folder, const StagedFiles& staged,
                       const std::string& to);

}  // namespace mlbuild
