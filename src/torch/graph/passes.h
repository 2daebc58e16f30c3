#pragma once

#include "graph/archive.h"

namespace mlbuild::trainer {

/// Makes a network's graphs quicker, and leaves their results as they are but for rounding.
void optimize(ExportedNetwork& network);

}  // namespace mlbuild::trainer
