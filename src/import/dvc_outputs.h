#pragma once

#include <string>

#include "base/text.h"

namespace mlbuild::import {

/// The paths that a .dvc file tracks, from where its own path starts.
Strings dvc_tracked_paths(const std::string& file);

}  // namespace mlbuild::import
