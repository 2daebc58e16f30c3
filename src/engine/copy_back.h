#pragma once

#include "engine/build_context.h"

namespace mlbuild {

/// Puts a result's outputs in the workspace, where the command wrote them. It replaces or removes only files
/// that it put there itself and that are unchanged since. Returns the paths that it had to leave as they
/// were.
Strings copy_back(const Target& target, const Result& result, const BuildContext& context);

}  // namespace mlbuild
