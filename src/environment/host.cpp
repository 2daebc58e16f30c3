#include "environment/host.h"

#include "base/clock.h"
#include "base/units.h"

namespace mlbuild {

Host::Host(const std::string& workspace_top, Store& store, const Variables& variables)
    : store_(store), view_([workspace_top, &store, &variables] {
        return HostView(workspace_top, store.layout().folder(), variables);
      }) {}

Strings Host::differences(const Digest& set, const ObservedInputs& inputs) {
  constexpr double kFreshSeconds = 1;
  const std::lock_guard lock(verdict_mutex_);
  Judged& judged = verdicts_[set];
  if (judged.when > steady_seconds() - kFreshSeconds) {
    return judged.differences;
  }
  Strings differences;
  HostState state(view(), store_.digests());
  for (const ObservedInput& input : inputs) {
    if (std::string difference = state.difference(input);
        !difference.empty() && !contains(differences, difference)) {
      differences.push_back(std::move(difference));
    }
  }
  judged = {differences, steady_seconds()};
  return differences;
}

Host::Usage Host::usage(const Action& action, const std::string& trace, bool complete, int64_t started_ms,
                        Sameness sameness) {
  // A trace holds each file's status, so an equal trace of files with a stable status has equal states.
  const Trace accesses = decode_trace(trace);
  const bool reusable =
      complete && !action.checkpoint && action.tools.empty() && !has_own_path(action) &&
      std::ranges::all_of(accesses, [&](const Access& access) {
        return !access.status.is_file() || has_stable_status(access.status, started_ms * 1'000'000);
      });
  const Digest identity = Digest::of(trace);
  Usage usage;
  if (const std::lock_guard lock(mutex_); reusable && by_trace_.contains(identity)) {
    usage.inputs = by_trace_.at(identity);
  }
  if (!usage.inputs) {
    usage.inputs = std::make_shared<const ObservedInputs>(
        discover_host_inputs(accesses, complete, action, view(), store_.digests()));
  }
  usage.changed = changed_since_traced(accesses, started_ms, sameness, view(), store_.digests());
  if (reusable && usage.changed.empty()) {
    const std::lock_guard lock(mutex_);
    by_trace_[identity] = usage.inputs;
  }
  return usage;
}

}  // namespace mlbuild
