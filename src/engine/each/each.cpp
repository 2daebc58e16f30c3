#include <fmt/format.h>

#include <set>

#include "base/encoding.h"
#include "base/parallel.h"
#include "cache/file_order.h"
#include "cache/recording.h"
#include "engine/each/shares.h"
#include "engine/expansion.h"
#include "os/process/interrupt.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

/// Only so many jobs wait at once, for the sake of memory.
constexpr size_t kLargestBatch = 1024;

constexpr size_t kMostWarnings = 3;

class EachShare : public Expansion {
 public:
  EachShare(TargetBuilder& builder, const Task& task, std::unique_ptr<PendingJob> whole)
      : builder_(builder), task_(task), whole_(std::move(whole)) {}

  std::vector<Child> next(const std::vector<const TargetReport*>& finished) override {
    const bool goes_on = take_reports(finished);
    throw_if_interrupted();
    if (!goes_on) {
      return {};
    }
    if (!shares_ && !start()) {
      return {};
    }
    std::vector<Child> children = next_batch();
    if (children.empty()) {
      conclude();
    }
    return children;
  }

  void child_finished(size_t index, TargetReport& report) override {
    try {
      if (report.usable) {
        shares_->require_own_files(batch_[index], std::exchange(report.facts, {}));
        ++done_;
        show_progress();
      }
    } catch (const Error&) {
      report_exception(report);
    }
    if (report.status == Status::Failed) {
      report.hints.insert(report.hints.begin(), "its files: " + shares_->files_text(batch_[index]));
    }
  }

 private:
  void conclude() {
    if (failed_ > 0) {
      fail();
    }
    report_.status = ran_ == 0 ? Status::Cached : Status::Ran;
    report_.reasons.insert(report_.reasons.begin(),
                           fmt::format("{} of {} ran", ran_, counted(shares_->size(), "share")));
    if (!report_.result) {  // With --check, it keeps the one that it had.
      record_merged_shares();
    }
    report_.usable = true;
  }

  /// Says whether the target needs its shares.
  bool start() {
    {
      const FileLock lock = builder_.lock(task_, whole_->job);
      const std::optional<TargetBuilder::Plan> plan = builder_.decide(task_, *whole_);
      if (!plan) {
        return false;
      }
      report_.result = plan->expected;
      report_.started_at = report_.checked_at;
    }
    const Job& job = whole_->job;
    shares_.emplace(job, context_.data);
    keep_small_inputs(job, context_.store);
    share_target_ = *report_.target;
    share_target_.each.reset();
    share_target_.reads.clear();
    results_.assign(shares_->size(), {});
    look_up_shares();
    context_.display.step_started(report_.label, job.action);
    show_progress();
    return true;
  }

  void look_up_shares() {
    const bool runs_again = task_.forced || context_.options.mode == BuildMode::Check;
    parallel_for(runs_again ? 0 : shares_->size(), 8, [&](size_t share) {
      const Target target = target_of(share);
      TargetReport report{.target = &target};
      if (Lookup lookup = builder_.look_up({report, {}}, job_of(share), Query::Depth::Quick); lookup.hit) {
        shares_->require_own_files(share, report.facts);
        results_[share] = std::move(lookup.hit->record.result);
      }
    });
    stale_.clear();
    for (size_t share = shares_->size(); share-- > 0;) {
      if (results_[share].run.empty()) {
        stale_.push_back(share);
      }
    }
    done_ = shares_->size() - stale_.size();
  }

  PendingJob job_of(size_t share) const { return {shares_->job(share), whole_->executor, true}; }

  Target target_of(size_t share) const {
    Target target = share_target_;
    target.label = shares_->label(share);
    return target;
  }

  std::vector<Child> next_batch() {
    std::vector<Child> children;
    for (batch_.clear(); !stale_.empty() && batch_.size() < kLargestBatch; stale_.pop_back()) {
      const size_t share = batch_.emplace_back(stale_.back());
      shares_->prepare(share, context_.store);
      children.push_back({target_of(share), {}, std::make_unique<PendingJob>(job_of(share))});
    }
    return children;
  }

  /// Says whether the build goes on.
  bool take_reports(const std::vector<const TargetReport*>& reports) {
    bool stopped = false;
    for (size_t i = 0; i < reports.size(); ++i) {
      const TargetReport& share = *reports[i];
      report_.spent += share.spent;
      report_.times.run += share.times.run;
      is_reusable_ = is_reusable_ && share.is_reusable;
      if (share.status == Status::Failed && failed_++ == 0) {
        failure_log_ =
            fmt::format("{} failed:\n{}", printable(share.label), try_read_file(share.log_path).value_or(""));
        first_failure_ = fmt::format("{}: {}", shares_->files_text(batch_[i]), share.error);
      }
      stopped = stopped || share.status == Status::Skipped;
      if (share.usable) {
        results_[batch_[i]] = share.result.value();
      }
      if (share.status == Status::Ran) {
        ++ran_;
        log_ += fmt::format("{} ran for {}\n", printable(share.label), shares_->files_text(batch_[i]));
      }
      for (const std::string& warning : share.warnings) {
        if (report_.warnings.size() < kMostWarnings &&
            !contains(report_.warnings, "in a share, " + warning)) {
          report_.warnings.push_back("in a share, " + warning);
        }
      }
    }
    if (failed_ > 0 && (stopped || !context_.options.keep_going)) {
      fail();
    }
    report_.status = Status::Skipped;
    return !stopped;
  }

  [[noreturn]] void fail() const {
    RunDetails details{begin_record(whole_->job)};
    RunRecord& record = details.record;
    record.status = RunStatus::Failed;
    record.reasons = report_.reasons;
    record.error =
        fmt::format("{} of its {} failed; {} that of {}", failed_, counted(shares_->size(), "share"),
                    failed_ == 1 ? "it is" : "the first is", first_failure_);
    record.result.log = context_.store.put_bytes(log_ + failure_log_);
    stages_.runner.record_union(*report_.target, whole_->job, whole_->executor.platform(), details, false);
    throw failure(record.error, "the shares that finished are kept");
  }

  void record_merged_shares() {
    const Job& job = whole_->job;
    const bool reusable = is_reusable_ && job.action.cache;
    RunDetails details = united_run();
    const FileLock lock = builder_.lock(task_, job);
    std::ranges::move(
        stages_.runner.record_union(*report_.target, job, whole_->executor.platform(), details, reusable),
        std::back_inserter(report_.warnings));
    builder_.commit(task_, details.record.result, reusable);
    builder_.report_result(std::move(details.record.result), report_);
  }

  void show_progress() const {
    context_.display.step_progress(report_.label, {.done = static_cast<double>(done_),
                                                   .total = static_cast<double>(shares_->size()),
                                                   .in_shares = true});
  }

  /// Null if no share has such a set.
  std::shared_ptr<const ObservedInputs> united_inputs(Digest Result::* set) const {
    std::set<Digest> distinct;
    for (const Result& result : results_) {
      distinct.insert(result.*set);
    }
    distinct.erase(Digest());
    std::set<ObservedInput> all;
    for (const Digest& digest : distinct) {
      const std::shared_ptr<const ObservedInputs> inputs = stages_.cache.input_set(digest).inputs;
      if (!inputs) {
        throw failure("the store lost the record of what a share used during this build", "build again");
      }
      all.insert(inputs->begin(), inputs->end());
    }
    return distinct.empty() ? nullptr : std::make_shared<const ObservedInputs>(all.begin(), all.end());
  }

  /// It holds for as long as every share's result does.
  RunDetails united_run() const {
    const Job& job = whole_->job;
    RunDetails details{.record = begin_record(job),
                       .host_inputs = united_inputs(&Result::host_inputs),
                       .workspace_inputs = united_inputs(&Result::workspace_inputs)};
    RunRecord& record = details.record;
    record.status = RunStatus::Done;
    record.reasons = report_.reasons;
    record.facts = {{"shares", std::to_string(shares_->size())}, {"shares_ran", std::to_string(ran_)}};
    record.result.outputs = shares_->unite(results_, context_.store);
    record.result.log = log_.empty() ? Digest() : context_.store.put_bytes(log_);
    for (const Result& share : results_) {
      record.result.seconds += share.seconds;
      record.result.cost += share.cost;
      record.result.observed = record.result.observed && share.observed;
    }
    if (details.host_inputs) {
      record.result.host_inputs = context_.store.put_bytes(encode(*details.host_inputs));
    }
    if (details.workspace_inputs) {
      note_files_read(job, *details.workspace_inputs, record);
      context_.store.put_bytes(encode(*details.workspace_inputs));
    }
    if (std::ranges::any_of(results_, [](const Result& share) { return share.file_order != Digest(); })) {
      record_order(order_now(job, details.workspace_inputs.get(), context_.store), context_.store, record);
    }
    return details;
  }

  TargetBuilder& builder_;
  const TargetBuilder::Stages& stages_ = builder_.stages();
  const BuildContext& context_ = builder_.context();
  Task task_;
  TargetReport& report_ = task_.report;
  std::unique_ptr<PendingJob> whole_;

  std::optional<Shares> shares_;
  Target share_target_;
  std::vector<Result> results_;  ///< For each share; without a run until it has one.
  std::vector<size_t> stale_;    ///< The next is last.
  std::vector<size_t> batch_;
  std::atomic<size_t> done_ = 0;

  size_t ran_ = 0;
  std::string log_;
  size_t failed_ = 0;
  std::string failure_log_;
  std::string first_failure_;
  bool is_reusable_ = true;
};

}  // namespace

std::unique_ptr<Expansion> expand_each(TargetBuilder& builder, const Task& task,
                                       std::unique_ptr<PendingJob> whole) {
  return std::make_unique<EachShare>(builder, task, std::move(whole));
}

}  // namespace mlbuild
