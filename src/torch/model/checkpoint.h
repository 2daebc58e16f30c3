#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/array.h"
#include "step/context.h"
#include "step/files.h"

namespace mlbuild::trainer {

/// Training as it stands after a whole number of epochs. There is no generator to save: each epoch
/// seeds its own from the `seed` param and its number.
struct Checkpoint {
  /// All that shapes the run except its length, so that a checkpoint never continues a different run.
  std::string recipe;
  /// Each finished epoch's metrics.
  std::vector<Metrics> history;
  NamedArrays weights;
  NamedArrays optimizer;
};

/// Replaces the folder's checkpoint in one step: a kill leaves the old one or the new.
void write_checkpoint(const fs::path& folder, const Checkpoint& checkpoint);

/// The folder's checkpoint, if it has one. A damaged one is reported in the log and not used.
std::optional<Checkpoint> read_checkpoint(const fs::path& folder);

}  // namespace mlbuild::trainer
