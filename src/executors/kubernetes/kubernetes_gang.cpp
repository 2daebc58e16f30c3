#include "executors/kubernetes/kubernetes_gang.h"

#include <fmt/format.h>

#include <map>

#include "base/clock.h"
#include "executors/kubernetes/kubernetes_objects.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

constexpr double kMostAbsenceSeconds = 60;
constexpr double kMostPatienceSeconds = 600;

template <class T>
T value_at(const Json& object, const char* pointer, T otherwise) {
  return object.value(Json::json_pointer(pointer), otherwise);
}

/// The oldest Job that has some of its pods and waits for the rest. Empty if there is none.
std::string first_in_line(const std::vector<Placement>& all) {
  const auto first =
      std::ranges::find_if(all, [](const Placement& one) { return one.is_partial() && one.waits(); });
  return first == all.end() ? "" : first->job;
}

Strings held_up_by(const std::string& job, const std::vector<Placement>& all) {
  const auto own = std::ranges::find(all, job, &Placement::job);
  const std::string first = first_in_line(all);
  if (own == all.end() || !own->waits() || first.empty()) {
    return {};
  }
  // Even with no pod placed, it would take the room that the others free.
  if (first != job) {
    return std::ranges::count_if(all, &Placement::is_partial) > 1 ? Strings{first} : Strings();
  }
  // If no Job will free any room, it may never fit.
  Strings others;
  if (std::ranges::all_of(all, &Placement::waits)) {
    std::ranges::transform(all, std::back_inserter(others), &Placement::job);
    std::erase(others, job);
  }
  return others;
}

}  // namespace

std::vector<Placement> placements_in(const Json& items) {
  std::map<std::string, int> placed;
  std::map<std::pair<std::string, std::string>, Placement> by_age;
  for (const Json& item : items) {
    const std::string job = text_at(item, "/metadata/labels/mlbuild~1job");
    if (text_at(item, "/kind") != "Job") {
      if (!text_at(item, "/spec/nodeName").empty() && text_at(item, "/status/phase") != "Failed") {
        ++placed[job];
      }
    } else if (value_at(item, "/status/failed", 0) + value_at(item, "/status/succeeded", 0) == 0 &&
               !value_at(item, "/spec/suspend", false)) {
      by_age[{text_at(item, "/metadata/creationTimestamp"), job}] = {
          job, 0, value_at(item, "/spec/parallelism", 1),
          !text_at(item, "/metadata/deletionTimestamp").empty()};
    }
  }
  std::vector<Placement> placements;
  for (const auto& [age, placement] : by_age) {
    placements.emplace_back(placement).placed = placed[placement.job];
  }
  return placements;
}

std::vector<Placement> Placements::get() {
  const std::lock_guard lock(mutex_);
  if (steady_seconds() > ask_at_) {
    try {
      known_ = placements_in(kubectl_.list({"jobs,pods", fmt::format("--selector={}", kJobLabel)},
                                           "asking Kubernetes for all of mlbuild's jobs"));
    } catch (const Error&) {
      throw_if_interrupted();
      known_.clear();  // The poll of each Job's status reports it.
    }
    ask_at_ = steady_seconds() + 3;
  }
  return known_;
}

bool Gang::must_give_way(const std::string& job, const std::vector<Placement>& all, double now) {
  const Strings others = held_up_by(job, all);
  if (others.empty()) {
    in_the_way_since_.reset();
    return false;
  }
  in_the_way_since_ = in_the_way_since_.value_or(now);
  if (now < *in_the_way_since_ + (first_in_line(all) == job ? 3 : 1) * patience_) {
    return false;
  }
  in_the_way_since_.reset();
  favoured_ = others;
  back_by_ = now + kMostAbsenceSeconds;
  return true;
}

bool Gang::may_come_back(const std::vector<Placement>& all, double now) {
  const size_t waiting = std::ranges::count_if(
      all, [&](const Placement& one) { return one.waits() && contains(favoured_, one.job); });
  if (waiting > 0 && now < back_by_) {
    return false;
  }
  // If it helped none, they wait for something else. Meanwhile an autoscaler must get to see this one's pods.
  patience_ =
      waiting == favoured_.size() ? std::min(2 * patience_, kMostPatienceSeconds) : kLeastPatienceSeconds;
  favoured_.clear();
  return true;
}

}  // namespace mlbuild
