#pragma once

#include "execution/job.h"
#include "sandbox/sandbox_spec.h"
#include "worker/staging/staged_files.h"

namespace mlbuild {

/// After a step has succeeded, brings its outputs to their places in `folder`, in a shape that can be stored.
/// An output that is unwritten or empty there is taken from the working folder. A link to the step's inputs
/// or to what else it wrote becomes a copy; any other link that would end with the step is dropped, as are
/// sockets and pipes. Returns warnings.
Strings collect_outputs(const Action& action, const std::string& folder, const SandboxSpec& spec,
                        const StagedFiles& staged);

/// The files and links that a step wrote in its working tree, from the root of that.
Strings written_files(const std::string& folder, const StagedFiles& staged);

}  // namespace mlbuild
