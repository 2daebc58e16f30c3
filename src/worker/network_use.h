#pragma once

#include <map>

#include "action/action.h"
#include "environment/host/access.h"

namespace mlbuild {

/// Something that a step asked Hugging Face's library for, from the network or from its cache.
struct HubRequest {
  std::string repository;
  std::string revision;
  std::string entry;  ///< For the list of a HubAddress.
};

/// What a step connected to, or tried to. Its own listeners are left out.
struct NetworkUse {
  bool tracker = false;  ///< A library such as W&B or MLflow connected.
  bool hub = false;      ///< Hugging Face's library connected, for `hub_requests`.
  std::vector<HubRequest> hub_requests;
  std::map<std::string, std::string> checkpoints;  ///< The URLs that torch.hub downloaded, by file name.
  Strings others;                                  ///< Addresses and names of hosts.

  /// Whether a connection could have brought the step something that its result depends on.
  bool matters() const { return hub || !checkpoints.empty() || !others.empty(); }
};

NetworkUse network_use_of(const Trace& trace);

/// The address of something that the step asked for in vain, as its pins took the Hub's library offline.
/// Empty if there is none.
std::string unpinned_hub_request(const Action& action, const NetworkUse& use);

/// For a step that succeeded. Throws if it is an observed one, and did without something that the network
/// would have given it by hand.
void refuse_network_fallback(const Action& action, const Trace& trace, bool had_network);

}  // namespace mlbuild
