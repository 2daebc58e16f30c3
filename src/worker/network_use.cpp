#include "worker/network_use.h"

#include <fmt/format.h>

#include "worker/staging/hub_cache.h"

namespace mlbuild {
namespace {

bool is_pinned(const HubRequest& request, const std::vector<CachedRepository>& repositories) {
  return std::ranges::any_of(repositories, [&](const CachedRepository& cached) {
    return cached.address.repository == request.repository &&
           (request.revision == cached.reference || request.revision == cached.address.revision) &&
           cached.address.selects(request.entry);
  });
}

std::string first_destination(const NetworkUse& use) {
  if (!use.others.empty()) {
    return use.others[0];
  }
  return use.hub ? "the Hugging Face Hub" : use.checkpoints.begin()->second;
}

}  // namespace

/// The words come from sandbox/tracing/tracer.cpp and _mlbuild_network.py.
NetworkUse network_use_of(const Trace& trace) {
  NetworkUse use;
  Strings own_ports;
  Strings local_ports;
  bool listened = false;
  bool looked_up = false;
  for (const Access& access : trace) {
    if (access.kind != Access::Kind::Network) {
      continue;
    }
    const std::vector<std::string_view> pieces = split(access.detail, '\t');
    Strings words(pieces.begin(), pieces.end());
    words.resize(4);
    const std::string& what = words[0];
    use.tracker = use.tracker || what == "tracker";
    use.hub = use.hub || what == "hub";
    listened = listened || what == "listens";
    looked_up = looked_up || what == "lookup";
    if (what == "binds" || what == "local") {
      (what == "binds" ? own_ports : local_ports).push_back(words[1]);
    } else if (what == "asks") {
      use.hub_requests.push_back({words[1], words[2], words[3]});
    } else if (what == "torch") {
      use.checkpoints[words[1]] = words[2];
    } else if (what == "other") {
      use.others.push_back(words[1]);
    }
  }
  // Jupyter and torchrun call their own ports before those are open.
  for (const std::string& port : local_ports) {
    if (!contains(own_ports, port)) {
      use.others.push_back("localhost:" + port);
    }
  }
  // Servers, such as that of torch.distributed, look up the names of their own clients.
  if (looked_up && !listened && use.others.empty()) {
    use.others.emplace_back("a name server");
  }
  return use;
}

std::string unpinned_hub_request(const Action& action, const NetworkUse& use) {
  const std::vector<CachedRepository> repositories = cached_repositories(action);
  for (const HubRequest& request : use.hub_requests) {
    if (!repositories.empty() && !is_pinned(request, repositories)) {
      const std::string revision = request.revision == "main" ? "" : request.revision;
      return printable(HubAddress{request.repository, revision, "", {request.entry}}.text());
    }
  }
  return {};
}

void refuse_network_fallback(const Action& action, const Trace& trace, bool had_network) {
  if (!action.readable || action.is_offline) {
    return;
  }
  const NetworkUse use = network_use_of(trace);
  if (const std::string wanted = unpinned_hub_request(action, use); !wanted.empty()) {
    throw failure(
        fmt::format("it asked for {}, which is not pinned, and went on without it", wanted),
        fmt::format("add that to the inputs of {}, in the repository's list if it has one; or, if it "
                    "is meant to do without, add network = false",
                    action.label));
  }
  if (!had_network && use.matters()) {
    throw failure(
        fmt::format("it tried to reach {}, and went on without the network",
                    printable(first_destination(use))),
        fmt::format(
            "add to {}: network = true to allow that, or network = false if it is meant to do without",
            action.label));
  }
}

}  // namespace mlbuild
