#pragma once

#include <string>

#include "cli/building/build_session.h"
#include "cli/output/json_output.h"

namespace mlbuild::cli {

/// The answer to --json.
Json build_json(const BuildSummary& summary);

/// Prints that with another `ok`, and never holds all of its targets as values.
void print_build_json(const BuildSummary& summary, bool ok);

/// Writes a Chrome trace of the build, which began at `started` on the steady clock and had its graph at
/// `loaded`.
void write_profile(const std::string& path, const BuildSummary& summary, double started, double loaded);

}  // namespace mlbuild::cli
