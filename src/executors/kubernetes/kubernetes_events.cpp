#include "executors/kubernetes/kubernetes_events.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "executors/kubernetes/kubectl.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

/// A Job has made a pod, or a pod has all its volumes, which it needs before its image.
bool is_progress(const Json& event) {
  return contains(Strings{"SuccessfulCreate", "Pulling", "Pulled"}, text_at(event, "/reason"));
}

/// Each try to make a pod names a new one, which is no news.
std::string steady_cause_in(const Json& event) {
  constexpr std::string_view kRefusal = " is forbidden: ";
  const std::string cause = cause_in(event);
  const size_t refusal = cause.find(kRefusal);
  return cause.starts_with("FailedCreate:") && refusal != std::string::npos
             ? "FailedCreate: " + cause.substr(refusal + kRefusal.size())
             : cause;
}

bool needs_mending(const std::string& cause) {
  return (cause.starts_with("FailedCreate:") && !contains(cause, "exceeded quota")) ||
         (cause.starts_with("FailedMount:") &&
          (contains(cause, "not found") || contains(cause, "type check failed")));
}

}  // namespace

std::map<std::string, Holdup> holdups_in(Json events) {
  // Times are in whole seconds. Progress wins a tie, as a failure that goes on is reported again.
  const auto order = [](const Json& event) {
    return std::pair(text_at(event, "/lastTimestamp"), is_progress(event));
  };
  std::stable_sort(events.begin(), events.end(),
                   [&](const Json& one, const Json& other) { return order(one) < order(other); });
  std::map<std::string, Holdup> holdups;
  for (const Json& event : events) {
    const std::string name = text_at(event, "/involvedObject/name");
    const std::string cause = steady_cause_in(event);
    if (cause.starts_with("Pulling:")) {
      holdups[name] = {cause};
    } else if (is_progress(event)) {
      holdups.erase(name);
    }
    // A pod's Secret is made just after its Job, and the pod's own status tells why no node takes it.
    if (text_at(event, "/type") != "Warning" || contains(cause, "mlbuild-secret") ||
        cause.starts_with("FailedScheduling")) {
      continue;
    }
    // A Job has one trouble at a time, but a pod may have one for each volume.
    Holdup& holdup = holdups[name];
    if (!holdup.needs_mending || needs_mending(cause) || cause.starts_with("FailedCreate:")) {
      holdup = {cause, needs_mending(cause)};
    }
  }
  return holdups;
}

}  // namespace mlbuild
