#pragma once

#include "store/layout.h"

// What failed runs wrote. Each has a folder in the store, which gc may remove.
namespace mlbuild {

/// The part of such a folder that holds what the run wrote.
constexpr std::string_view kLeftovers = "left";

std::string failed_run_folder(const StoreLayout& layout, const std::string& run);

/// Moves `folder`, which is on the store's filesystem, to the run's place.
void keep_failed_run(const StoreLayout& layout, const std::string& run, const std::string& folder);

/// Removes the folders of an owner's earlier runs, such as those of one target of a checkout. The largest
/// stays if it is larger than this one, so that a crash at start-up does not take the place of a trained
/// model.
void replace_last_failed_run(const StoreLayout& layout, const std::string& owner, const std::string& run);

}  // namespace mlbuild
