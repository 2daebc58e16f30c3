#pragma once

#include <functional>

#include "graph/label.h"
#include "store/store.h"

namespace mlbuild {

/// The outputs that a target last had in mlbuild-out, as far as that is remembered.
using PlacedOutputs = std::function<std::vector<MadeOutput>(const Label&)>;

/// Whether an output with this content is surely a step's, and can be had again.
bool is_stored_output(const Content& content, const Store& store);

/// The files and links at or below `path` of mlbuild-out that mlbuild did not put there as they are: those
/// that a user added or edited. `coming` are the outputs that are about to be placed at `path`.
Strings find_foreign_files(const std::string& output_folder, const std::string& path,
                           const std::vector<MadeOutput>& coming, const PlacedOutputs& placed, Store& store);

}  // namespace mlbuild
