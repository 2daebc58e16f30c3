#include <deque>

#include "engine/expansion.h"
#include "engine/gates.h"
#include "engine/matrix_means.h"
#include "graph/metric_names.h"
#include "graph/sweep_plan.h"
#include "workspace/params/params_file.h"

namespace mlbuild {
namespace {

class RepeatedTrials : public Expansion {
 public:
  RepeatedTrials(std::unique_ptr<Expansion> search, const Target& sweep)
      : search_(std::move(search)), sweep_(sweep) {}

  std::vector<Child> next(const std::vector<const TargetReport*>& finished) override {
    const auto repeats = std::ssize(sweep_.sweep->repeats);
    std::vector<const TargetReport*> merged;
    auto trial = trials_.end() - std::ssize(finished) / repeats;
    for (auto first = finished.begin(); first != finished.end(); first += repeats, ++trial) {
      merged.push_back(&reports_.emplace_back(merge(*trial, {first, first + repeats})));
    }
    std::vector<Child> children;
    for (Child& child : search_->next(merged)) {
      for (const Repeat& repeat : sweep_.sweep->repeats) {
        children.push_back(member_of(child, repeat));
      }
      trials_.push_back(std::move(child));
    }
    return children;
  }

 private:
  static Child member_of(const Child& trial, const Repeat& repeat) {
    Child member{trial.target, trial.chosen};
    Target& target = member.target;
    for (const Named<Value>& param : repeat.params) {
      put_named(target.params, param);
      member.chosen.push_back(param);
    }
    // With a `=`, it would be taken for a member of the sweep's own matrix.
    target.label.name.insert(target.label.name.size() - 1, "-" + replace_all(repeat.name, "=", "-"));
    std::erase_if(target.expect, [](const Named<Gate>& gate) { return averaged_metric(gate.name); });
    propagate_overrides(target);
    return member;
  }

  /// The first member's report with the means, unless a member has no result that can be used.
  TargetReport merge(const Child& trial, const std::vector<const TargetReport*>& members) const {
    const auto unusable = std::ranges::find(members, false, &TargetReport::usable);
    TargetReport report = unusable != members.end() ? **unusable : *members[0];
    report.target = &trial.target;
    report.chosen = trial.chosen;
    if (!report.usable) {
      return report;
    }
    for (const TargetReport* member : members) {
      if (member->status == Status::Ran) {
        report.status = member->status;
        report.started_at = member->started_at;
      }
    }
    Result& result = report.result.value();
    for (const Strings& names :
         {Strings{sweep_.sweep->metric}, names_of(trial.target.expect), names_of(sweep_.expect)}) {
      add_means(names, members, result);
    }
    report.error = join(missed_gates(trial.target, result, GateScope::Means), "; ");
    report.usable = report.error.empty();
    return report;
  }

  std::unique_ptr<Expansion> search_;
  const Target& sweep_;
  std::deque<Child> trials_;  ///< As the search asked for them.
  std::deque<TargetReport> reports_;
};

}  // namespace

std::unique_ptr<Expansion> repeat_trials(std::unique_ptr<Expansion> search, const Target& sweep) {
  if (sweep.sweep->repeats.empty()) {
    return search;
  }
  return std::make_unique<RepeatedTrials>(std::move(search), sweep);
}

}  // namespace mlbuild
