#pragma once

#include <string>

#include "store/store.h"

// What --check and `reproduce` say of a run that did not repeat.
namespace mlbuild {

/// How stored outputs differ from an earlier result's; empty if they do not.
Strings output_differences(const Result& now, const Result& earlier, Store& store);

/// `earlier` is null if its record is not at hand.
std::string likely_causes(const RunRecord& now, const RunRecord* earlier);

/// For --check: throws unless a run made the expected outputs. The run then counts as the maker of nothing,
/// and outputs that differ are kept as a failed run's are.
void require_same(RunRecord& record, const Result& expected, Store& store);

}  // namespace mlbuild
