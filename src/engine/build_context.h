#pragma once

#include "base/clock.h"
#include "data/data_sources.h"
#include "engine/build_options.h"
#include "engine/events.h"

namespace mlbuild {

/// What all the parts of one Engine work on.
struct BuildContext : CacheContext {
  const BuildOptions& options;
  DataSources& data;
  BuildDisplay& display;
  BuildHistory& history;
  const Clock& clock;
};

}  // namespace mlbuild
