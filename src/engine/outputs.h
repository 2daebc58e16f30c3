#pragma once

#include <string>
#include <vector>

#include "engine/context.h"

namespace mlbuild {

/// Reads the outputs that a step left in `folder`, in the order declared. Throws if one is missing,
/// of the wrong kind, or would not survive the sandbox.
std::vector<Scan> scan_outputs(const Target& target, const std::string& folder, FileDigests& digests);

/// How those outputs differ from a stored result's; empty if they do not.
Strings output_differences(const std::vector<Scan>& scans, const Result& stored, Store& store);

/// Adds the target's scraped metrics to the result's.
void add_scraped_metrics(const Target& target, Result& result, Store& store);

/// The gates that a result misses, in words.
Strings missed_gates(const Target& target, const Result& result);

}  // namespace mlbuild
