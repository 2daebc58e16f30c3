#include "engine/scheduler.h"

#include <ranges>

#include "base/clock.h"
#include "base/parallel.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

/// A stale step waits this long for the checks around it, in case one finds a longer chain to start first.
constexpr double kPatienceSeconds = 0.005;

/// With `cpus = "auto"` it waits longer, as it would take the threads of the steps that they find.
constexpr double kAutoPatienceSeconds = 2;

/// What a step that never ran is taken to cost.
constexpr double kUnknownSeconds = 1;

void report_fault(const Error& fault, TargetReport& report) {
  report.status = Status::Failed;
  report.error = fault.what();
  if (const std::string label = report.target->label.text() + ": "; report.error.starts_with(label)) {
    report.error.erase(0, label.size());
  }
  if (const Location& place = fault.location(); place.file) {
    report.error = printable(*place.file) + ":" + std::to_string(place.line) + ": " + report.error;
  }
  if (!fault.hint().empty()) {
    report.hints.push_back(fault.hint());
  }
}

}  // namespace

Scheduler::Scheduler(const Graph& graph, TargetBuilder& builder)
    : context_(builder.context()),
      builder_(builder),
      reports_(graph.targets.size()),
      matrix_gates_(graph, reports_, context_.options.is_dry_run()),
      nodes_(graph.targets.size()),
      unfinished_(graph.targets.size()) {
  for (size_t id = 0; id < graph.targets.size(); ++id) {
    const Target& target = *graph.targets[id];
    Node& node = nodes_[id];
    node.report = &reports_[id];
    node.report->target = &target;
    node.report->label = target.title();
    node.order = id;
    for (const TargetId dependency : matrix_gates_.prerequisites(target)) {
      nodes_[dependency].dependents.push_back(&node);
      ++node.waiting_for;
    }
    if (node.waiting_for == 0) {
      ready_.push_back(&node);
    }
  }
  std::ranges::reverse(ready_);
  for (const TargetId id : graph.requested) {
    nodes_[id].forced = context_.options.forces();
    nodes_[id].requested = true;
  }
}

std::vector<const TargetReport*> Scheduler::build(std::map<std::string, const TargetReport*> finished) {
  finished_ = std::move(finished);
  work();
  for (std::thread& thread : threads_) {
    thread.join();
  }
  matrix_gates_.judge_other_members();
  return transformed(nodes_, [](const Node& node) -> const TargetReport* { return node.report; });
}

Task Scheduler::task_of(const Node& node) const {
  return {*node.report, reports_, node.forced, node.requested};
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
  if (runnable_.empty() || !context_.executors.has_room()) {
    return nullptr;
  }
  const double patience =
      (*runnable_.begin())->pending->job.action.has_auto_cpus() ? kAutoPatienceSeconds : kPatienceSeconds;
  if ((checking_ > 0 || !ready_.empty()) && context_.clock.steady_seconds() < runnable_since_ + patience) {
    return nullptr;
  }
  const auto found = std::ranges::find_if(runnable_, [](const Node* node) {
    return node->pending->executor.platform().resources().fits(node->pending->job.action);
  });
  return found == runnable_.end() ? nullptr : *found;
}

bool Scheduler::can_check() const {
  constexpr size_t kMostCheckers = 8;
  return !ready_.empty() && checking_ < std::min(processor_count(), kMostCheckers);
}

/// Called by a thread that has just taken work, in case there is more.
void Scheduler::wake_another_thread() {
  if (!can_check() && (runnable_.empty() || !context_.executors.has_room())) {
    return;
  }
  if (idle_ > 0) {
    work_appeared_.notify_one();
  } else {
    threads_.emplace_back([this] { work(); });
  }
}

void Scheduler::check(Node& node, Lock& lock) {
  const Target& target = *node.report->target;
  if (!node.expansion && target.sweep && !target.fault && node.blocker == nullptr && !stopping()) {
    node.report->checked_at = context_.clock.steady_seconds();
    node.expansion = expand_sweep(builder_, task_of(node));
  }
  if (node.expansion) {
    expand(node, lock);
    return;
  }
  ++checking_;
  wake_another_thread();
  lock.unlock();
  examine(node);
  if (node.pending) {
    keep_sources_from(node);
  } else {
    announce(node);
  }
  lock.lock();
  --checking_;
  if (node.pending && node.report->target->each) {
    node.expansion = expand_each(builder_, task_of(node), std::move(node.pending));
    expand(node, lock);
  } else if (node.pending) {
    queue_to_run(node);
  } else {
    finish(node);
  }
}

void Scheduler::examine(Node& node) {
  TargetReport& report = *node.report;
  report.checked_at = context_.clock.steady_seconds();
  if (report.target->fault) {
    report_fault(*report.target->fault, report);
  } else if (node.blocker != nullptr) {
    const bool stale = node.blocker->status == Status::Stale;
    report.status = stale ? Status::Stale : Status::Skipped;
    report.reasons.push_back("needs " + node.blocker->label +
                             (stale ? ", which is stale" : ", which was not built"));
  } else if (const auto earlier = finished_.find(report.label); earlier != finished_.end()) {
    const Target* target = report.target;
    report = *earlier->second;
    report.target = target;
  } else if (!stopping()) {
    node.pending = builder_.check(task_of(node));
  }
}

/// Keeps the sources of a stale target and of all that follows it. A build with nothing to do copies nothing.
void Scheduler::keep_sources_from(Node& stale) {
  std::vector<const Target*> targets;
  Lock lock(mutex_);
  for (std::vector<Node*> next{&stale}; !next.empty();) {
    Node& node = *next.back();
    next.pop_back();
    if (!std::exchange(node.may_run, true)) {
      targets.push_back(node.report->target);
      next.insert(next.end(), node.dependents.begin(), node.dependents.end());
    }
  }
  lock.unlock();
  builder_.stages().actions.inputs().keep(targets);
}

void Scheduler::queue_to_run(Node& node) {
  if (runnable_.empty()) {
    runnable_since_ = context_.clock.steady_seconds();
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
    const std::optional<Result> last = context_.last_results.find(reports_[node.order].target->label);
    for (const Node* dependent : node.dependents) {
      node.chain_seconds = std::max(node.chain_seconds, dependent->chain_seconds);
    }
    node.chain_seconds += last ? last->seconds : kUnknownSeconds;
  }
  runnable_.insert(queued.begin(), queued.end());
}

/// Counts the waiting steps that are about to start too.
CpuShare Scheduler::cpu_share_in(ResourcePool& pool) const {
  std::vector<Grant> next;
  for (auto node = runnable_.begin(); node != runnable_.end() && pool.has_room(); ++node) {
    const PendingJob& pending = *(*node)->pending;
    if (&pending.executor.platform().resources() == &pool && pool.fits(pending.job.action)) {
      next.push_back(pool.take(pending.job.action));
    }
  }
  const CpuShare share = pool.cpu_share();
  for (const Grant& grant : next) {
    pool.give_back(grant);
  }
  return share;
}

void Scheduler::run(Node& node, Lock& lock) {
  runnable_.erase(&node);
  const std::unique_ptr<PendingJob> pending = std::move(node.pending);
  ResourcePool& pool = pending->executor.platform().resources();
  const Grant grant = pool.take(pending->job.action);
  const CpuShare cpu_share = pending->job.action.has_auto_cpus() ? cpu_share_in(pool) : CpuShare();
  wake_another_thread();
  lock.unlock();
  if (!stopping()) {
    node.report->started_at = context_.clock.steady_seconds();
    builder_.run(task_of(node), *pending, grant.gpus, cpu_share);
  }
  announce(node);
  lock.lock();
  pool.give_back(grant);
  finish(node);
}

void Scheduler::expand(Node& node, Lock& lock) {
  wake_another_thread();
  lock.unlock();
  std::vector<Child> children;
  try {
    children = node.expansion->next(std::exchange(node.batch, {}));
  } catch (const std::exception&) {
    report_exception(*node.report);
  }
  if (children.empty()) {
    announce(node);
  }
  lock.lock();
  if (children.empty()) {
    node.expansion.reset();
    finish(node);
  } else {
    add_children(node, std::move(children));
  }
}

void Scheduler::add_children(Node& parent, std::vector<Child> children) {
  for (Child& child : children) {
    child.target.combination = child.pending ? "" : parent.report->target->combination;
    AddedTarget& added = added_.emplace_back(AddedTarget{std::move(child.target), {}});
    added.report = {.label = added.target.title(),
                    .target = &added.target,
                    .is_trial = !child.pending,
                    .chosen = std::move(child.chosen),
                    .stop_rule = std::move(child.stop_rule)};
    Node& node = nodes_.emplace_back();
    node.report = &added.report;
    node.forced = parent.forced;
    node.order = nodes_.size() - 1;
    node.dependents = {&parent};
    node.parent = parent.expansion.get();
    node.place_in_batch = parent.batch.size();
    node.pending = std::move(child.pending);
    if (node.pending) {
      node.chain_seconds = parent.chain_seconds;
      queue_to_run(node);
    } else {
      ready_.insert(ready_.begin(), &node);
    }
    parent.batch.push_back(node.report);
    ++parent.waiting_for;
    ++unfinished_;
  }
}

void Scheduler::announce(Node& node) {
  TargetReport& report = *node.report;
  report.finished_at = context_.clock.steady_seconds();
  if (node.parent != nullptr) {
    node.parent->child_finished(node.place_in_batch, report);
  } else {
    matrix_gates_.target_ended(static_cast<TargetId>(node.order));
  }
  if (report.status == Status::Failed && !report.usable && !report.is_trial && !context_.options.keep_going) {
    failed_ = true;
  }
  if (!finished_.contains(report.label)) {
    context_.display.target_finished(report);
  }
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
}

}  // namespace mlbuild
