#include "executors/kubernetes/kubernetes_events.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "support/catch.h"

namespace mlbuild::test {
namespace {

using Json = nlohmann::json;

Json event(int second, const std::string& reason, const std::string& message, const char* object = "a") {
  return {{"involvedObject", {{"name", object}}},
          {"lastTimestamp", fmt::format("2026-01-01T00:00:{:02}Z", second)},
          {"type", reason.starts_with("Failed") ? "Warning" : "Normal"},
          {"reason", reason},
          {"message", message}};
}

/// It must be the same in whatever order the server lists the two.
std::string holdup_after(const Json& one, const Json& other) {
  const auto text = [](const Json& events) {
    const Holdup holdup = holdups_in(events)["a"];
    return (holdup.needs_mending ? "fails " : "waits ") + holdup.cause;
  };
  CHECK(text(Json::array({one, other})) == text(Json::array({other, one})));
  return text(Json::array({one, other}));
}

TEST_CASE("a volume that is missing is not hidden by a pod's other warnings") {
  const Json missing = event(5, "FailedMount", "secret not found");
  for (const int second : {4, 5, 6}) {
    for (const Json& other : {event(second, "FailedMount", "failed to sync configmap cache"),
                              event(second, "FailedMount", "volume mlbuild-secret: not found"),
                              event(second, "SuccessfulAttachVolume", "another"),
                              event(second, "Pulling", "the image of another pod", "b")}) {
      CHECK(holdup_after(missing, other) == "fails FailedMount: secret not found");
    }
  }
}

TEST_CASE("a volume that has since appeared does not fail a pod that pulls its image") {
  const Json missing = event(5, "FailedMount", "secret not found");
  CHECK(holdup_after(missing, event(6, "Pulling", "a large image")) == "waits Pulling: a large image");
  CHECK(holdup_after(missing, event(5, "Pulled", "it is present")) == "waits ");
}

TEST_CASE("a refusal reads the same for each pod that a Job tries to make") {
  const Json first = event(5, "FailedCreate", R"(Error creating: pods "a-0-x" is forbidden: exceeded quota)");
  const Json later =
      event(6, "FailedCreate",
            R"((combined from similar events): Error creating: pods "a-1-y" is forbidden: exceeded quota)");
  CHECK(holdup_after(first, first) == "waits FailedCreate: exceeded quota");
  CHECK(holdup_after(first, later) == "waits FailedCreate: exceeded quota");
}

TEST_CASE("only the latest attempt of a Job to make a pod counts") {
  const Json refused = event(5, "FailedCreate", "a webhook is down");
  CHECK(holdup_after(refused, event(6, "SuccessfulCreate", "pod")) == "waits ");
  CHECK(holdup_after(refused, event(4, "SuccessfulCreate", "pod")) ==
        "fails FailedCreate: a webhook is down");
  CHECK(holdup_after(refused, event(6, "FailedCreate", "exceeded quota")) ==
        "waits FailedCreate: exceeded quota");
}

}  // namespace
}  // namespace mlbuild::test
