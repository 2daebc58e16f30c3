#pragma once

#include <string>
#include <vector>

#include "lineage/lineage.h"

namespace mlbuild {

/// RFC 4180, with a header and a column for each param and metric that any of the runs has.
/// Text that a spreadsheet would run as a formula gets a leading apostrophe.
std::string runs_csv(const std::vector<StoredRun>& runs);

}  // namespace mlbuild
