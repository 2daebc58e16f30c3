#include "engine/sweep/median_stopping.h"

#include <algorithm>

#include "engine/gates.h"

namespace mlbuild {

void MedianStopping::take(size_t trial, const TargetReport& report, bool has_score) {
  stopped_.erase(trial);
  if (!is_on_ || !report.result || (!has_score && report.status != Status::Stopped)) {
    return;
  }
  RunDetails details{context_.store.record_of(*report.result).value_or(RunRecord{*report.result})};
  details.history = context_.store.get_history(details.record);
  add_scraped_history(*report.target, details, context_.store, context_.workspace);
  (has_score ? finished_.emplace_back() : stopped_[trial]) = rule_.curve_of(details.history);
  for (const Metric& point : details.history) {
    rule_.has_steps = rule_.has_steps || (point.name == rule_.metric && point.step != Metric::kNoStep);
  }
}

std::shared_ptr<const MedianRule> MedianStopping::rule() const {
  if (!is_on_) {
    return nullptr;
  }
  auto rule = std::make_shared<MedianRule>(rule_);
  rule->learn(finished_);
  return rule;
}

std::pair<ptrdiff_t, double> MedianStopping::rank(size_t trial) const {
  if (!is_stopped(trial)) {
    return {};
  }
  return {-std::ssize(stopped_.at(trial)), best_of(stopped_.at(trial))};
}

std::optional<size_t> MedianStopping::wrongly_stopped() const {
  std::optional<size_t> best;
  for (const auto& [trial, curve] : stopped_) {
    if (std::ranges::none_of(finished_, std::bind_front(is_behind, std::cref(curve))) &&
        (!best || rank(trial) < rank(*best))) {
      best = trial;
    }
  }
  return best;
}

}  // namespace mlbuild
