#include "executors/kubernetes/kubernetes_events.h"

#include <nlohmann/json.hpp>

#include "executors/kubernetes/kubectl.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

/// A Job has made a pod, or a pod has all its volumes, which it needs before its image.
bool is_progress(const Json& event) {
  return contains(Strings{"SuccessfulCreate", "Pulling", "Pulled"}, text_at(event, "/reason"));
}

Holdup holdup_in(Json event) {
  constexpr std::string_view kRefusal = " is forbidden: ";
  const std::string reason = text_at(event, "/reason");
  const std::string message = text_at(event, "/message");
  if (reason == "FailedCreate") {
    // Each try to make a pod names a new one, which is no news.
    if (const size_t refusal = message.find(kRefusal); refusal != std::string::npos) {
      event["message"] = message.substr(refusal + kRefusal.size());
    }
    return {cause_in(event), !contains(message, "exceeded quota")};
  }
  const bool is_missing = contains(message, "not found") || contains(message, "type check failed");
  return {cause_in(event), reason == "FailedMount" && is_missing};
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
    const std::string reason = text_at(event, "/reason");
    const Holdup latest = holdup_in(event);
    if (reason == "Pulling") {
      holdups[name] = latest;
    } else if (is_progress(event)) {
      holdups.erase(name);
    }
    // A pod's Secret is made just after its Job, and the pod's own status tells why no node takes it.
    if (text_at(event, "/type") != "Warning" || contains(text_at(event, "/message"), "mlbuild-secret") ||
        reason == "FailedScheduling") {
      continue;
    }
    // A Job has one trouble at a time, but a pod may have one for each volume.
    Holdup& holdup = holdups[name];
    if (!holdup.needs_mending || latest.needs_mending || reason == "FailedCreate") {
      holdup = latest;
    }
  }
  return holdups;
}

}  // namespace mlbuild
