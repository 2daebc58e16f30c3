#include "executors/kubernetes/kubernetes_status.h"

#include <fmt/format.h>

#include <set>

#include "executors/kubernetes/kubernetes_events.h"
#include "executors/kubernetes/kubernetes_objects.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;
using State = QueueState::State;
using Obstacle = JobStatus::Obstacle;

/// Null unless it has that status.
Json condition_of(const Json& object, std::string_view type, std::string_view status = "True") {
  for (const Json& condition : list_at(object, "/status/conditions")) {
    if (text_at(condition, "/type") == type && text_at(condition, "/status") == status) {
      return condition;
    }
  }
  return {};
}

Json containers_of(const Json& pod) {
  Json containers = list_at(pod, "/status/initContainerStatuses");
  for (const Json& container : list_at(pod, "/status/containerStatuses")) {
    containers.push_back(container);
  }
  return containers;
}

/// The last lines of a container's log that are not the worker's messages to the build.
std::string error_output_in(const std::string& log) {
  Strings lines;
  for (const std::string_view line : split(log, '\n')) {
    if (!contains(line, "| ")) {
      lines.push_back(printable(trim(line)));
    }
  }
  return join(lines, " ");
}

/// What to add to the report of a container that ended with that status and output.
std::string_view likely_cause(int status, const std::string& output) {
  if (contains(output, "unpack: no such file") || contains(output, "GLIBC_")) {
    return "; the image needs glibc 2.28 or later";
  }
  return status == kUnknownCommand ? "; its mlbuild may be another version" : "";
}

/// Nothing if the pod has not failed, or is to be replaced.
std::optional<PodFailure> failure_of(const Json& pod) {
  const std::string name = text_at(pod, "/metadata/name");
  if (!condition_of(pod, "DisruptionTarget").is_null()) {
    return std::nullopt;
  }
  if (!text_at(pod, "/status/reason").empty()) {
    return PodFailure{fmt::format("pod {} failed: {}", name, cause_in(pod["status"]))};
  }
  if (!text_at(pod, "/metadata/deletionTimestamp").empty()) {
    return PodFailure{fmt::format("pod {} was deleted", name), true};
  }
  for (const Json& container : containers_of(pod)) {
    const Json ended = container.value(Json::json_pointer("/state/terminated"), Json::object());
    if (const int code = ended.value("exitCode", 0); code != 0) {
      const std::string said = error_output_in(text_at(ended, "/message"));
      return PodFailure{fmt::format("pod {} ended with status {} ({}){}{}{}", name, code,
                                    text_at(ended, "/reason"), said.empty() ? "" : ": ", said,
                                    likely_cause(code, said))};
    }
  }
  return std::nullopt;
}

/// Says whether the pod's own status tells why it waits.
bool explain_wait(const Json& pod, JobStatus& job) {
  const std::string waits = fmt::format("pod {} waits: ", text_at(pod, "/metadata/name"));
  if (const Json unscheduled = condition_of(pod, "PodScheduled", "False"); !unscheduled.is_null()) {
    job.queue_state.reason = waits + cause_in(unscheduled);
    return true;
  }
  for (const Json& container : containers_of(pod)) {
    const std::string reason = text_at(container, "/state/waiting/reason");
    if (!reason.empty() && reason != "ContainerCreating" && reason != "PodInitializing") {
      job.queue_state.reason = waits + cause_in(container["state"]["waiting"]);
      job.obstacle = contains(Strings{"InvalidImageName", "ErrImageNeverPull"}, reason) ? Obstacle::Lasts
                                                                                        : Obstacle::MayPass;
      return true;
    }
  }
  return false;
}

/// A field of the status of the step's container. Its IDs are empty until it has started.
std::string step_status(const Json& pod, const char* pointer) {
  for (const Json& container : list_at(pod, "/status/containerStatuses")) {
    if (text_at(container, "/name") == kStepContainer) {
      return text_at(container, pointer);
    }
  }
  return {};
}

}  // namespace

JobStatus JobStatuses::of(const std::string& job_name) {
  const std::lock_guard lock(mutex_);
  const double now = steady_seconds();
  if (now > last_polled_ + std::clamp((now - last_submitted_) / 20, 0.5, 10.0)) {
    try {
      refresh();
      trouble_.clear();
    } catch (const Error& error) {
      throw_if_interrupted();
      trouble_ = error.what();
    }
    last_polled_ = steady_seconds();
  }
  if (!trouble_.empty()) {
    return {{State::Unknown, trouble_}};
  }
  return jobs_.contains(job_name) ? jobs_.at(job_name)
                                  : JobStatus{{State::Gone, "the Job " + job_name + " is gone"}};
}

void JobStatuses::note_submitted(const std::string& job_name) {
  const std::lock_guard lock(mutex_);
  jobs_[job_name] = {{State::Queued, ""}};
  failures_.erase(job_name);
  last_submitted_ = steady_seconds();
}

void JobStatuses::refresh() {
  Json items = kubectl_.list({"jobs,pods", fmt::format("--selector={}={}", kCheckoutLabel, checkout_)},
                             "asking Kubernetes for its jobs");
  const auto order = [](const Json& item) {
    return text_at(item, "/kind") + text_at(item, "/metadata/creationTimestamp");
  };
  std::stable_sort(items.begin(), items.end(),
                   [&](const Json& one, const Json& other) { return order(one) < order(other); });
  jobs_.clear();
  unexplained_.clear();
  std::map<std::string, int> to_start;
  std::set<std::pair<std::string, std::string>> evicted;  // Jobs, with ranks.
  for (const Json& item : items) {
    const std::string name = text_at(item, "/metadata/name");
    const std::string job_name = text_at(item, "/metadata/labels/mlbuild~1job");
    if (text_at(item, "/kind") == "Job") {
      const Json failed = condition_of(item, "Failed");
      const bool has_ended = !failed.is_null() || !condition_of(item, "Complete").is_null();
      const bool is_suspended = !condition_of(item, "Suspended").is_null();
      jobs_[name].queue_state = {has_ended ? State::Gone : State::Queued,
                                 !failed.is_null()
                                     ? fmt::format("the Job {} failed: {}", name, cause_in(failed))
                                 : has_ended    ? fmt::format("the Job {} is complete", name)
                                 : is_suspended ? fmt::format("the Job {} is suspended, as by a queue", name)
                                                : ""};
      to_start[name] = item["spec"].value("parallelism", 1);
      jobs_[name].wanted_pods = to_start[name];
      if (!has_ended && item["status"].value("active", 0) < to_start[name]) {
        unexplained_[name] = name;
      }
      continue;
    }
    if (!jobs_.contains(job_name)) {
      continue;
    }
    JobStatus& job = jobs_[job_name];
    const std::string phase = text_at(item, "/status/phase");
    const std::string rank = text_at(item, "/metadata/annotations/batch.kubernetes.io~1job-completion-index");
    if (!text_at(item, "/spec/nodeName").empty() && phase != "Failed") {
      ++job.placed_pods;
    }
    if (!step_status(item, "/containerID").empty() && (rank.empty() || rank == "0")) {
      job.pod = name;
    }
    if (const std::string image_id = step_status(item, "/imageID"); !image_id.empty()) {
      job.images.push_back({name, image_id});
    }
    // Once one node has failed, the Job deletes the others' pods.
    if (const std::optional<PodFailure> failed = failure_of(item);
        failed && (!failures_.contains(job_name) || failures_[job_name].is_deletion)) {
      failures_[job_name] = *failed;
    }
    if (job.queue_state.state == State::Gone) {
      continue;
    }
    // Only a kubelet gives this reason. It also sets DisruptionTarget, so the Job would go on for ever.
    if (text_at(item, "/status/reason") == "Evicted" && !evicted.emplace(job_name, rank).second) {
      job.exhaustion = printable(trim(text_at(item, "/status/message")));
    }
    if (const Json taken = condition_of(item, "DisruptionTarget"); !taken.is_null()) {
      job.queue_state.reason =
          fmt::format("pod {} was taken away, and is to be replaced: {}", name, cause_in(taken));
    } else if (phase == "Pending" && !explain_wait(item, job)) {
      unexplained_[name] = job_name;
    } else if ((phase == "Running" || phase == "Succeeded") && --to_start[job_name] == 0) {
      job.queue_state = {State::Running, ""};
    }
  }
  for (auto& [job_name, job] : jobs_) {
    if (job.queue_state.state == State::Gone && failures_.contains(job_name)) {
      job.queue_state.reason = failures_[job_name].reason;
    }
  }
  if (!unexplained_.empty() && steady_seconds() > last_submitted_ + 4) {
    add_holdups();
  }
}

/// That a pod cannot be made, or a volume mounted, is only among the events.
void JobStatuses::add_holdups() {
  std::map<std::string, Holdup> holdups;
  try {
    holdups = holdups_in(kubectl_.list({"events"}, "asking Kubernetes for its events"));
  } catch (const Error&) {
    throw_if_interrupted();
    return;  // Not every user may read them.
  }
  for (const auto& [name, job_name] : unexplained_) {
    JobStatus& job = jobs_[job_name];
    if (holdups.contains(name) && job.obstacle == Obstacle::None) {
      job.queue_state.reason = fmt::format("{} waits: {}", name, holdups[name].cause);
      job.obstacle = holdups[name].needs_mending ? Obstacle::MayPass : Obstacle::None;
    }
  }
}

}  // namespace mlbuild
