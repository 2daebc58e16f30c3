#pragma once

#include "engine/inputs/input_reader.h"
#include "execution/outcome.h"

// Fills in what a job is shown of the workspace and of the caller's variables.
namespace mlbuild {

/// For an observed step whose action has its files: shows it what `may_read` covers, but for its own places.
void show_readable(Job& job, const ReadableFiles& files, const BuildContext& context);

/// Adds what matters only to a job that is about to run.
void prepare_view(Job& job, const Target& target, Platform& platform, const BuildContext& context);

/// Gives a job what a run of it was stopped for. Says whether any of that is new to it.
bool meet_needs(Job& job, const Needs& needs, const BuildContext& context);

}  // namespace mlbuild
