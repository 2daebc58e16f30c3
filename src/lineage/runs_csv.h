#pragma once

#include <string>
#include <vector>

#include "lineage/lineage.h"

namespace mlbuild {

/// RFC 4180, with a header and a column for each param and metric that any of the runs has.
/// If there are `versions`, they are the last column.
std::string runs_csv(const std::vector<StoredRun>& runs, const std::map<RunNumber, int>& versions = {});

/// Text that a spreadsheet would run as a formula gets a leading apostrophe.
std::string csv_line(const Strings& row);

/// A string without its quotes, and other JSON as it is.
std::string csv_param(const std::string& json);

}  // namespace mlbuild
