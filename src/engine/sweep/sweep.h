#pragma once

#include <memory>

#include "engine/expansion.h"

namespace mlbuild {

/// The trials of the sweep `report.target`. Its result is the best one's.
std::unique_ptr<Expansion> expand_sweep(TargetReport& report);

}  // namespace mlbuild
