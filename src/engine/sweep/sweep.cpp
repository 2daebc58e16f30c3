#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "engine/expansion.h"
#include "engine/gates.h"
#include "engine/sweep/median_stopping.h"
#include "engine/sweep/search.h"
#include "os/process/interrupt.h"
#include "workspace/params/params_file.h"

namespace mlbuild {
namespace {

/// Each rung has this many times the epochs of the one before, and is reached by one in this many trials.
constexpr int64_t kReduction = 3;
constexpr size_t kMostRungs = 4;

struct Trial {
  Point point;
  std::vector<double> losses;  ///< At each rung that it finished; lower is better.
  const TargetReport* last = nullptr;
};

class Sweep : public Expansion {
 public:
  Sweep(TargetBuilder& builder, const Task& task) : builder_(builder), task_(task) {
    if (plan_.early_stopping == SweepPlan::Stopping::Halving) {
      auto budget = static_cast<int64_t>(find_named(plan_.trial.params, plan_.trial.grows)->value.number());
      while (budget > 1 && early_budgets_.size() + 1 < kMostRungs) {
        budget = (budget + kReduction - 1) / kReduction;
        early_budgets_.insert(early_budgets_.begin(), budget);
      }
    }
  }

  std::vector<Child> next(const std::vector<const TargetReport*>& finished) override {
    throw_if_interrupted();
    if (!take_reports(finished)) {
      return {};
    }
    std::erase_if(batch_, [&](size_t index) {
      return all_proposed_ || rung_ == early_budgets_.size() || !goes_on(index, rung_);
    });
    ++rung_;
    if (batch_.empty() && !all_proposed_) {
      batch_ = propose_batch();
      rung_ = 0;
      all_proposed_ = batch_.empty();
    }
    if (batch_.empty()) {
      // If all that went on then failed, the best of those that were stopped early get their turn.
      const size_t best = ranking().at(0);
      rung_ = trials_[best].losses.size();
      batch_.assign(rung_ == 0 || rung_ > early_budgets_.size() ? 0 : 1, best);
    }
    if (const std::optional<size_t> index = batch_.empty() ? median_.wrongly_stopped() : std::nullopt) {
      batch_ = {*index};
    }
    if (batch_.empty()) {
      builder_.adopt(task_, best_result());
    }
    stop_rule_ = all_proposed_ ? nullptr : median_.rule();
    return transformed(batch_, [this](size_t index) { return request_for(index, rung_); });
  }

 private:
  /// Indexes of the trials, best first: those that went furthest, then by loss, then the earlier.
  std::vector<size_t> ranking() const {
    std::vector<size_t> order(trials_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [this](size_t index) {
      const std::vector<double>& losses = trials_[index].losses;
      return std::tuple(-std::ssize(losses), losses.empty() ? 0 : losses.back(), median_.rank(index));
    });
    return order;
  }

  /// A batch is chosen from the finished batches alone, so neither timing nor `max_trials` changes it.
  std::vector<size_t> propose_batch() {
    const std::vector<Point> ranked = transformed(ranking(), [&](size_t i) { return trials_[i].point; });
    std::vector<size_t> batch;
    while (batch.size() < plan_.max_parallel && trials_.size() < plan_.max_trials) {
      std::optional<Point> point = search_.propose(ranked);
      if (!point) {
        break;
      }
      batch.push_back(trials_.size());
      trials_.push_back({std::move(*point), {}, nullptr});
    }
    return batch;
  }

  Child request_for(size_t index, size_t rung) const {
    Child request{plan_.trial, search_.params_at(trials_[index].point)};
    Target& target = request.target;
    request.stop_rule = stop_rule_;
    std::string name = fmt::format("trial-{}{}", index + 1, median_.is_stopped(index) ? "-full" : "");
    if (rung < early_budgets_.size()) {
      request.chosen.push_back({target.grows, Value::of_integer(early_budgets_[rung]), {}});
      name += fmt::format("-{}-{}", target.grows, early_budgets_[rung]);
      target.expect.clear();
    }
    for (const Named<Value>& param : request.chosen) {
      put_named(target.params, param);
    }
    target.label = {sweep_.label.package, fmt::format("{}[{}]", sweep_.label.name, name)};
    propagate_overrides(target);
    target.sources = sweep_.sources;
    target.inputs = sweep_.inputs;
    return request;
  }

  /// Says whether the sweep can go on.
  bool take_reports(const std::vector<const TargetReport*>& reports) {
    for (size_t i = 0; i < batch_.size(); ++i) {
      const TargetReport& outcome = *reports[i];
      if (outcome.status == Status::Stale || outcome.status == Status::Skipped) {
        report_.status = outcome.status;
        report_.reasons = {fmt::format("{} is {}", outcome.target->label.text(), name_of(outcome.status))};
        return false;
      }
      ran_ += outcome.started_at > 0 && outcome.status != Status::Cached ? 1 : 0;
      Trial& trial = trials_[batch_[i]];
      trial.last = &outcome;
      const double value = outcome.usable ? reported_value(*outcome.result, plan_.metric).value_or(NAN) : NAN;
      median_.take(batch_[i], outcome, !std::isnan(value));
      if (!std::isnan(value)) {
        trial.losses.push_back(plan_.minimize ? value : -value);
      } else {
        trial.losses.clear();
      }
    }
    return true;
  }

  /// A trial goes on if it is in the best third of those that reached the rung, counting no later trial.
  bool goes_on(size_t index, size_t rung) const {
    if (trials_[index].losses.size() <= rung) {
      return false;
    }
    int64_t reached = 1;
    int64_t better = 0;
    for (size_t other = 0; other < index; ++other) {
      if (trials_[other].losses.size() > rung) {
        ++reached;
        better += trials_[other].losses[rung] <= trials_[index].losses[rung] ? 1 : 0;
      }
    }
    return better < (reached + kReduction - 1) / kReduction;
  }

  Result best_result() {
    const Trial& best = trials_.at(ranking().at(0));
    if (best.losses.size() <= early_budgets_.size()) {
      const TargetReport& first = *trials_[0].last;
      throw failure(fmt::format("none of its {} gave a number for {}", counted(trials_.size(), "trial"),
                                quote(plan_.metric)),
                    first.usable ? choice_hint(plan_.metric, names_of(first.result->metrics))
                                 : "the first failed: " + first.error);
    }
    report_.status = ran_ > 0 ? Status::Ran : Status::Cached;
    report_.chosen = best.last->chosen;
    report_.reasons = {fmt::format("{} is the best of {}", best.last->target->label.member(),
                                   counted(trials_.size(), "trial"))};
    return *best.last->result;
  }

  TargetBuilder& builder_;
  Task task_;
  TargetReport& report_ = task_.report;
  const Target& sweep_ = *report_.target;
  const SweepPlan& plan_ = *sweep_.sweep;
  Search search_{plan_};
  MedianStopping median_{plan_, builder_.context()};
  std::shared_ptr<const MedianRule> stop_rule_;  ///< For the batch.
  std::vector<int64_t> early_budgets_;  ///< The rungs before the last, which has the target's own value.
  std::vector<Trial> trials_;
  std::vector<size_t> batch_;  ///< The trials that are being built, for the rung below.
  size_t rung_ = 0;
  bool all_proposed_ = false;
  size_t ran_ = 0;
};

}  // namespace

std::unique_ptr<Expansion> expand_sweep(TargetBuilder& builder, const Task& task) {
  return repeat_trials(std::make_unique<Sweep>(builder, task), *task.report.target);
}

}  // namespace mlbuild
