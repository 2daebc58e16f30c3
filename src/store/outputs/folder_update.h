#pragma once

#include "store/store.h"

namespace mlbuild {

/// Turns a folder that holds `have` into one that holds `want`, and touches only what differs. What `have`
/// does not list stays. Each file is written at `draft`, or if that is empty beside its place, and then
/// renamed. Says whether the store had them all.
bool update_folder(const std::string& folder, const Tree& have, const Tree& want, Store& store,
                   const std::string& draft, uint64_t link_above = UINT64_MAX);

}  // namespace mlbuild
