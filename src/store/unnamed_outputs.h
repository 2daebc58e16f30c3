#pragma once

#include <span>

#include "store/store.h"

// What an observed step wrote in the workspace besides its named outputs. Each unnamed output is a topmost
// file, link or folder that holds no named one. A link's blob is its text.
namespace mlbuild {

/// Adds a tree, whose files are stored, after the named `outputs`. None of its files lies in one of them.
void add_unnamed_outputs(const Tree& tree, std::vector<MadeOutput>& outputs, Store& store);

/// Adds the unnamed outputs of all the results. Of two that have the same path the later counts, as in a
/// loop.
void unite_unnamed_outputs(std::span<const Result> results, std::vector<MadeOutput>& outputs, Store& store);

/// Whether the unnamed ones, which may be from anywhere, stay in their target's folder and out of all others.
bool unnamed_outputs_fit(const std::vector<MadeOutput>& outputs);

}  // namespace mlbuild
