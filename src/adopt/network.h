#pragma once

#include "adopt/request.h"
#include "import/draft.h"
#include "worker/worker.h"

namespace mlbuild::adopt {

/// What the command's use of the network adds to a proposal, beside the keys of the target itself.
struct NetworkNeeds {
  std::string fetches;  ///< The tables of the targets that download for it, each with a blank line after.
  Strings pinned;       ///< What it read from the network, for the summary.
  Strings notes;
};

/// Gives the target the pins, or else the network, that the discovery run calls for. It writes `pass_env` and
/// `secrets` too, as those hold the Hub's settings if the step has to download by itself.
NetworkNeeds declare_network(const Request& request, const DiscoveryRun& discovery, Store& store,
                             import::DraftTarget& target);

/// A repository that `job` has pinned at another commit than the discovery run downloaded; empty if none.
std::string moved_repository(const DiscoveryRun& discovery, const Job& job);

}  // namespace mlbuild::adopt
