#pragma once

#include "execution/outcome.h"
#include "sandbox/sandbox_spec.h"

namespace mlbuild {

/// Says why a step was stopped, and what mends that. What the build can give it goes into the outcome's
/// needs.
Error explain(const Refusal& refusal, const Job& job, const std::string& root, Outcome& outcome);

/// For a file of which the build has no copy.
Error changed_since_build_began(const std::string& path);

}  // namespace mlbuild
