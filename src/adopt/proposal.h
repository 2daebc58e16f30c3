#pragma once

#include "adopt/findings.h"

namespace mlbuild::adopt {

/// The target that fits a discovery run.
struct Proposal {
  std::string toml;
  std::string summary;  ///< Such as "it read 14 files and //:prepare, and wrote logs/".
  Strings notes;
};

Proposal propose(const Request& request, const DiscoveryRun& discovery, const std::vector<BuiltPlace>& places,
                 Store& store);

}  // namespace mlbuild::adopt
