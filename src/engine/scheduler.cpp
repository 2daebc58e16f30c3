#include "engine/scheduler.h"

#include <ranges>

#include "base/parallel.h"
#include "base/units.h"
#include "graph/sweep_plan.h"
#include "os/interrupt.h"

namespace mlbuild {
namespace {

/// A stale step waits this long for the checks around it, in case one finds a longer chain to start first.
constexpr double kPatienceSeconds = 0.005;

/// What a step that never ran is taken to cost.
constexpr double kUnknownSeconds = 1;

}  // namespace

Scheduler::Scheduler(BuildContext& context, const Graph& graph)
    : context_(context),
      graph_(graph),
      reports_(graph.targets.size()),
      builder_(context, reports_),
      nodes_(graph.targets.size()),
      pool_(context.options.jobs, context.gpus, !context.far.empty()),
      unfinished_(graph.targets.size()) {
  for (size_t id = 0; id < graph.targets.size(); ++id) {
    const Target& target = *graph.targets[id];
    const Target& step = target.sweep ? target.sweep->trial : target;
    if (!step.environment_parts.empty()) {
      context.environments.check(step.environment_parts);
    }
    try {
      builder_.describer().trainer_for(step);
      builder_.describer().gpus_for(step);
    } catch (const Error& error) {
      // An executor's trouble fails its targets later, so that the build's reports and notice tell of it.
      if (error.kind() != Error::Kind::Failure || context.executor_for(step) == nullptr) {
        throw;
      }
    }

    Node& node = nodes_[id];
    node.report = &reports_[id];
    node.report->target = &target;
    node.order = id;
    for (const TargetId dependency : target.dependencies()) {
      nodes_[dependency].dependents.push_back(&node);
      ++node.waiting_for;
    }
    if (node.waiting_for == 0) {
      ready_.push_back(&node);
    }
  }
  std::ranges::reverse(ready_);
  for (const TargetId id : graph.requested) {
    nodes_[id].forced = context.options.force;
    if (context.shared.is_readable()) {
      context.requested.insert(graph.targets[id]);
    }
  }
}

std::vector<const TargetReport*> Scheduler::build() {
  work();
  for (std::thread& thread : threads_) {
    thread.join();
  }
  if (!context_.options.dry_run) {
    builder_.cache().note_uses();
  }
  if (!context_.options.dry_run && !context_.options.check) {
    drop_old_members();
  }
  std::vector<const TargetReport*> all;
  all.reserve(nodes_.size());
  for (const Node& node : nodes_) {
    all.push_back(node.report);
  }
  return all;
}

/// What a matrix or sweep no longer has leaves mlbuild-out, once all that it does have is there.
void Scheduler::drop_old_members() {
  std::map<Label, std::vector<Label>> families;
  const auto add = [&](const Label& label) {
    families[{label.package, std::string(label.declared_name())}].push_back(label);
  };
  for (const std::vector<TargetId>& matrix : graph_.matrices) {
    if (std::ranges::all_of(matrix, [&](TargetId id) { return reports_[id].result.has_value(); })) {
      std::ranges::for_each(matrix, [&](TargetId id) { add(reports_[id].target->label); });
    }
  }
  for (const Trial& trial : trials_) {
    add(trial.target.label);
  }
  Strings finished_sweeps;
  for (const TargetReport& report : trials_.empty() ? std::span<TargetReport>() : reports_) {
    if (report.target->sweep && report.result) {
      finished_sweeps.push_back(report.target->label.text());
    } else if (report.target->sweep) {
      families.erase(report.target->label);
    }
  }
  for (const auto& [family, members] : families) {
    context_.outputs.keep_only(members);
    Strings labels = contains(finished_sweeps, family.text()) ? Strings{family.text()} : Strings();
    std::ranges::transform(members, std::back_inserter(labels), &Label::text);
    context_.history.members_placed(family.text(), labels);
  }
}

bool Scheduler::stopping() const {
  return failed_ || interrupt_count() > 0;
}

void Scheduler::work() {
  Lock lock(mutex_);
  while (unfinished_ > 0) {
    if (Node* stale = next_to_run()) {
      run(*stale, lock);
    } else if (can_check()) {
      Node& node = *ready_.back();
      ready_.pop_back();
      check(node, lock);
    } else {
      ++idle_;
      if (!runnable_.empty() && checking_ > 0) {
        work_appeared_.wait_for(lock, std::chrono::duration<double>(kPatienceSeconds));
      } else {
        work_appeared_.wait(lock);
      }
      --idle_;
    }
  }
  work_appeared_.notify_all();
}

Scheduler::Node* Scheduler::next_to_run() const {
  if (runnable_.empty() || !pool_.has_room()) {
    return nullptr;
  }
  if ((checking_ > 0 || !ready_.empty()) && steady_seconds() < runnable_since_ + kPatienceSeconds) {
    return nullptr;
  }
  const auto found =
      std::ranges::find_if(runnable_, [this](const Node* node) { return pool_.fits(*node->action); });
  return found == runnable_.end() ? nullptr : *found;
}

bool Scheduler::can_check() const {
  constexpr size_t kMostCheckers = 8;
  return !ready_.empty() && checking_ < std::min(processor_count(), kMostCheckers);
}

/// Called by a thread that has just taken work, in case there is more.
void Scheduler::call_for_help() {
  if (!can_check() && (runnable_.empty() || !pool_.has_room())) {
    return;
  }
  if (idle_ > 0) {
    work_appeared_.notify_one();
  } else {
    threads_.emplace_back([this] { work(); });
  }
}

void Scheduler::check(Node& node, Lock& lock) {
  if (node.report->target->kind == Target::Kind::Sweep && node.blocker == nullptr && !stopping()) {
    sweep(node, lock);
    return;
  }
  ++checking_;
  call_for_help();
  lock.unlock();
  examine(node);
  if (!node.action) {
    announce(node);
  }
  lock.lock();
  --checking_;
  if (node.action) {
    queue_to_run(node);
  } else {
    finish(node);
  }
}

void Scheduler::examine(Node& node) {
  TargetReport& report = *node.report;
  report.checked_at = steady_seconds();
  if (node.blocker != nullptr) {
    const bool stale = node.blocker->status == Status::Stale;
    report.status = stale ? Status::Stale : Status::Skipped;
    report.reasons.push_back("needs " + node.blocker->target->label.text() +
                             (stale ? ", which is stale" : ", which was not built"));
  } else if (!stopping()) {
    node.action = builder_.check(node.forced, report);
  }
}

void Scheduler::queue_to_run(Node& node) {
  if (runnable_.empty()) {
    runnable_since_ = steady_seconds();
  } else if (!weighed_) {
    weigh_chains();
  }
  runnable_.insert(&node);
}

/// Put off until two steps compete, which in most builds is never.
void Scheduler::weigh_chains() {
  weighed_ = true;
  const std::vector<Node*> queued(runnable_.begin(), runnable_.end());
  runnable_.clear();
  for (Node& node : std::views::reverse(nodes_)) {
    if (node.done || node.order >= reports_.size()) {
      continue;
    }
    const std::optional<Result> last = context_.memory.find(reports_[node.order].target->label);
    for (const Node* dependent : node.dependents) {
      node.chain_seconds = std::max(node.chain_seconds, dependent->chain_seconds);
    }
    node.chain_seconds += last ? last->seconds : kUnknownSeconds;
  }
  runnable_.insert(queued.begin(), queued.end());
}

void Scheduler::run(Node& node, Lock& lock) {
  runnable_.erase(&node);
  const std::unique_ptr<Action> action = std::move(node.action);
  const Grant grant = pool_.take(*action);
  call_for_help();
  lock.unlock();
  if (!stopping()) {
    node.report->started_at = steady_seconds();
    builder_.run(std::move(*action), node.forced, grant.gpus, *node.report);
  }
  announce(node);
  lock.lock();
  pool_.give_back(grant);
  finish(node);
}

void Scheduler::sweep(Node& node, Lock& lock) {
  call_for_help();
  lock.unlock();
  TargetReport& report = *node.report;
  report.checked_at = steady_seconds();
  report_errors(report, [&] {
    if (std::optional<Result> best = run_sweep(*this, node.forced, report)) {
      builder_.adopt(std::move(*best), report);
    }
  });
  announce(node);
  lock.lock();
  finish(node);
}

std::vector<const TargetReport*> Scheduler::run_trials(std::vector<TrialRequest> trials, bool forced) {
  Lock lock(mutex_);
  std::vector<const Node*> added;
  for (TrialRequest& request : trials) {
    Trial& trial = trials_.emplace_back(Trial{std::move(request.target), {}});
    trial.report.target = &trial.target;
    trial.report.is_trial = true;
    trial.report.chosen = std::move(request.chosen);
    Node& node = nodes_.emplace_back();
    node.report = &trial.report;
    node.forced = forced;
    node.order = nodes_.size() - 1;
    ready_.insert(ready_.begin(), &node);
    added.push_back(&node);
    ++unfinished_;
  }
  call_for_help();
  trial_finished_.wait(lock, [&] { return std::ranges::all_of(added, &Node::done); });
  std::vector<const TargetReport*> reports;
  std::ranges::transform(added, std::back_inserter(reports), &Node::report);
  return reports;
}

void Scheduler::announce(Node& node) {
  TargetReport& report = *node.report;
  report.finished_at = steady_seconds();
  if (report.status == Status::Failed && !report.usable && !report.is_trial && !context_.options.keep_going) {
    failed_ = true;
  }
  context_.display.target_finished(report);
}

void Scheduler::finish(Node& node) {
  node.done = true;
  --unfinished_;
  for (Node* dependent : node.dependents) {
    if (!node.report->usable && (dependent->blocker == nullptr || node.report->status != Status::Stale)) {
      dependent->blocker = node.report;
    }
    if (--dependent->waiting_for == 0) {
      ready_.push_back(dependent);
    }
  }
  if (node.report->is_trial) {
    trial_finished_.notify_all();
  }
}

}  // namespace mlbuild
