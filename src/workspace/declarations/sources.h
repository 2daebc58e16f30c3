#pragma once

#include "graph/target.h"
#include "workspace/declarations/package.h"

namespace mlbuild {

/// Fills `target.sources` from its patterns. Throws a declaration error if a source or input is missing,
/// if a glob matches nothing, or if two things would appear in one place.
void resolve_sources(Target& target, const Package& package, const Workspace& workspace);

}  // namespace mlbuild
