#include "engine/target_builder.h"

#include <fmt/format.h>

#include <limits>

#include "action/unknown_in_dry_run.h"
#include "base/path.h"
#include "engine/acceptance.h"
#include "engine/gates.h"
#include "engine/read_checker.h"
#include "engine/repeat/differences.h"
#include "os/process/interrupt.h"
#include "store/run_folders.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

/// After a longer wait, for resources or for another build, the sources are read again.
constexpr double kFreshSeconds = 1;
constexpr int kMostFalseStarts = 5;

}  // namespace

void report_errors(TargetReport& report, const std::function<void()>& work) {
  try {
    work();
  } catch (const SupplyFailed& cause) {
    report.status = Status::Skipped;
    report.lost_input = true;
    report.reasons = {cause.what()};
  } catch (const UnknownInDryRun& cause) {
    report.status = Status::Stale;
    report.reasons = {cause.what()};
  } catch (const std::exception& trouble) {
    const auto* error = dynamic_cast<const Error*>(&trouble);
    report.status =
        error != nullptr && error->kind() == Error::Kind::Interrupted ? Status::Skipped : Status::Failed;
    report.usable = false;
    report.error = trouble.what();
    if (error != nullptr && !error->hint().empty()) {
      report.hints.push_back(error->hint());
    }
  }
}

Job TargetBuilder::describe(const Task& task, Executor& executor, bool afresh) {
  Job job = stages_.actions.describe(*task.report.target, executor, task.built, afresh);
  job.exact = options_.exact;
  return job;
}

std::unique_ptr<PendingJob> TargetBuilder::check(const Task& task) {
  TargetReport& report = task.report;
  std::unique_ptr<PendingJob> stale;
  report_errors(report, [&] {
    if (report.target->kind == Target::Kind::Environment) {
      build_environment(report);
      return;
    }
    Executor& executor = executors_.for_target(*report.target);
    PendingJob pending{describe(task, executor, false), executor, clock_.steady_seconds()};
    Lookup lookup =
        options_.check
            ? Lookup()
            : look_up_and_place(task, pending, options_.dry_run ? Query::Depth::DryRun : Query::Depth::Quick);
    if (lookup.hit) {
      if (report.warnings.empty() && (lookup.hit->place == Hit::Place::Outputs || !report.is_placed)) {
        report.reads = reads_of_hit(*report.target, pending.job, executor, lookup, workspace_);
      }
      give_result(std::move(lookup.hit->record.result), report);
    } else if (options_.dry_run) {
      report.status = Status::Stale;
      report.reasons = std::move(lookup.reasons);
    } else {
      stale = std::make_unique<PendingJob>(std::move(pending));
    }
  });
  return stale;
}

bool TargetBuilder::is_wanted(const Task& task) const {
  const Target& target = *task.report.target;
  return task.requested || names_share(target.label.name) || stages_.materializer.has_folder(target);
}

bool TargetBuilder::is_to_be_placed(const Task& task) const {
  return !workspace_.outputs.only_requested || is_wanted(task);
}

void TargetBuilder::place_run(const Task& task, const Result& result, bool reusable) {
  task.report.is_placed = is_to_be_placed(task);
  stages_.materializer.place_run(*task.report.target, result, reusable, task.report.is_placed);
}

/// After a hit, the report has its status and what had to be put back. A full lookup holds the key's lock.
Lookup TargetBuilder::look_up_and_place(const Task& task, const PendingJob& pending, Query::Depth depth) {
  const Target& target = *task.report.target;
  // A quick lookup finds nothing in the shared cache, whose files are left there until they are needed.
  const bool needs_files = depth == Query::Depth::Quick ? is_to_be_placed(task) : is_wanted(task);
  const bool was_left_out = workspace_.outputs.only_requested && !stages_.materializer.has_folder(target);
  Query query{target, pending.job, pending.executor, depth, task.forced, needs_files};
  Lookup lookup = stages_.cache.look_up(query);
  while (lookup.hit && !options_.dry_run && !stages_.materializer.place_hit(query, *lookup.hit)) {
    query.rejected.push_back(lookup.hit->record.result.run);
    lookup = stages_.cache.look_up(query);
  }
  for (const RunRecord& record : depth == Query::Depth::Full ? lookup.damaged : std::vector<RunRecord>()) {
    if (!lookup.hit || lookup.hit->record.result.run != record.result.run) {
      store_.discard(record);
    }
  }
  if (lookup.hit && pending.require) {
    pending.require(lookup.hit->record);
  }
  if (lookup.hit) {
    const bool is_shared = lookup.hit->place == Hit::Place::SharedCache;
    task.report.status = Status::Cached;
    task.report.is_placed = needs_files || (!is_shared && !workspace_.outputs.only_requested);
    task.report.reasons = is_shared ? Strings{"from the shared cache"} : Strings();
    std::ranges::move(lookup.notes, std::back_inserter(task.report.reasons));
    task.report.warnings = std::move(lookup.warnings);
    if (!options_.dry_run) {
      std::ranges::move(stages_.publisher.publish_hit(pending.job, lookup.hit->record.result),
                        std::back_inserter(task.report.warnings));
    }
    for (const std::string& path : task.report.is_placed && !was_left_out ? lookup.hit->altered : Strings()) {
      task.report.reasons.push_back(fmt::format("{} {}, which was changed or removed in mlbuild-out",
                                                options_.dry_run ? "would restore" : "restored",
                                                printable(path)));
    }
  }
  return lookup;
}

/// Gives the target its result, and judges that by its gates.
void TargetBuilder::give_result(Result result, TargetReport& report) {
  for (std::string& warning : add_scraped_metrics(*report.target, result, store_, workspace_)) {
    report.warnings.push_back(std::move(warning));
    report.reads.reset();  // A remembered hit would not repeat the warning.
  }
  const Strings misses = missed_gates(*report.target, result);
  report.result = std::move(result);
  report.usable = misses.empty() || (options_.dry_run && !report.is_trial);
  if (!report.usable) {
    report.status = Status::Failed;
    report.error = join(misses, "; ");
  } else if (!misses.empty()) {
    report.reasons.push_back("would fail: " + join(misses, "; "));
  }
}

void TargetBuilder::adopt(const Task& task, Result result) {
  TargetReport& report = task.report;
  report.is_placed = is_to_be_placed(task);
  if (!options_.dry_run) {
    stages_.materializer.adopt(*report.target, result, report.is_placed);
  }
  give_result(std::move(result), report);
}

void TargetBuilder::build_environment(TargetReport& report) {
  const std::shared_ptr<const PinnedEnvironment> pinned = environments_.pin(report.target->environment_parts);
  if (!options_.dry_run) {
    environments_.provide(*pinned);
  } else if (!environments_.is_installed(*pinned)) {
    throw UnknownInDryRun("it is not installed");
  }
  report.status = environments_.was_made(*pinned) ? Status::Ran : Status::Cached;
  report.result.emplace();
  report.usable = true;
}

void TargetBuilder::run(const Task& task, PendingJob& pending, const Strings& gpus) {
  if (names_share(task.report.label)) {
    pending.job.gpus = gpus;
    run_share(task, pending);
    return;
  }
  report_errors(task.report, [&] {
    for (int false_starts = 0;;) {
      try {
        pending.job.gpus = gpus;
        if (clock_.steady_seconds() <= pending.described_at + kFreshSeconds && run_locked(task, pending)) {
          return;
        }
      } catch (const SourceChanged&) {
        if (++false_starts == kMostFalseStarts) {
          throw;
        }
      }
      pending.job = describe(task, pending.executor, true);
      pending.described_at = clock_.steady_seconds();
    }
  });
}

/// Only the whole can be described again, so that is left to it.
void TargetBuilder::run_share(const Task& task, PendingJob& pending) {
  report_errors(task.report, [&] {
    try {
      pending.described_at = std::numeric_limits<double>::infinity();
      run_locked(task, pending);
    } catch (const SourceChanged&) {
      task.report.source_changed = true;
    }
  });
  if (task.report.status == Status::Failed) {
    task.report.hints.insert(task.report.hints.begin(), pending.hint);
  }
}

bool TargetBuilder::needs_shares(const Task& task, PendingJob& whole) {
  const FileLock lock = lock_key(task, whole.job);
  Lookup lookup = look_up_and_place(task, whole, Query::Depth::Full);
  if (is_answered(task, whole, lookup)) {
    return false;
  }
  if (lookup.hit) {
    task.report.result = std::move(lookup.hit->record.result);
  }
  task.report.started_at = task.report.checked_at;
  return true;
}

std::optional<Result> TargetBuilder::find_share(const Target& share, const PendingJob& pending) {
  TargetReport report{.target = &share};
  Lookup lookup = look_up_and_place({report, {}}, pending, Query::Depth::Quick);
  return lookup.hit ? std::optional(std::move(lookup.hit->record.result)) : std::nullopt;
}

void TargetBuilder::give_union(const Task& task, const PendingJob& whole, RunDetails details, bool reusable) {
  const FileLock lock = lock_key(task, whole.job);
  std::ranges::move(
      stages_.runner.record_union(*task.report.target, whole.job, whole.executor, details, reusable),
      std::back_inserter(task.report.warnings));
  place_run(task, details.record.result, reusable);
  give_result(std::move(details.record.result), task.report);
}

FileLock TargetBuilder::lock_key(const Task& task, const Job& job) {
  return store_.layout().lock_key(job.key, [&] {
    display_.notice(task.report.label + " waits for the same step, which is running already");
  });
}

bool TargetBuilder::is_answered(const Task& task, PendingJob& pending, Lookup& lookup) {
  TargetReport& report = task.report;
  if (lookup.hit && !options_.check) {
    give_result(std::move(lookup.hit->record.result), report);
    return true;
  }
  report.reasons = lookup.hit ? Strings{"--check"} : lookup.reasons;
  if (options_.accept) {
    accept_edits(task, pending);
    return true;
  }
  if (!lookup.hit && options_.check && report.target->cache) {
    throw failure("--check has no result to compare with: " + join(report.reasons, "; "), "build it first");
  }
  return false;
}

bool TargetBuilder::run_locked(const Task& task, PendingJob& pending) {
  TargetReport& report = task.report;
  const Target& target = *report.target;
  Job& job = pending.job;
  const FileLock lock = lock_key(task, job);
  const bool waited_long = clock_.steady_seconds() > pending.described_at + 2 * kFreshSeconds;

  Lookup lookup = look_up_and_place(task, pending, Query::Depth::Full);
  if (is_answered(task, pending, lookup)) {
    return true;
  }
  if (!lookup.hit && waited_long && may_be_mounted(job)) {
    return false;
  }

  stages_.materializer.supply_inputs(job);
  job.keeps_failed_folder = options_.keep_failed;
  job.purpose = lookup.hit                      ? Job::Purpose::Repeat
                : task.forced || options_.check ? Job::Purpose::Rebuild
                                                : Job::Purpose::Build;
  std::optional<Result> result;
  run_with_retries(pending, report, [&](RunRecord& record, bool reusable) {
    if (lookup.hit) {
      // What depends on it can be checked too, whether or not it repeats.
      report.result = result = lookup.hit->record.result;
      report.usable = true;
      require_same(record, *lookup.hit, job);
      return;
    }
    if (pending.require) {
      pending.require(record);
    }
    place_run(task, record.result, reusable);
    report.is_reusable = reusable;
    result = record.result;
    // Scraped metrics go to the lineage, but not into the stored result, as their patterns may yet change.
    add_scraped_metrics(target, record.result, store_, workspace_);
  });
  if (report.status == Status::Ran) {
    std::ranges::move(stages_.cache.unseen_data(result.value(), target, job),
                      std::back_inserter(report.warnings));
    give_result(std::move(result.value()), report);
  }
  return true;
}

void TargetBuilder::accept_edits(const Task& task, PendingJob& pending) {
  TargetReport& report = task.report;
  if (!task.requested) {
    throw failure("it is stale, and accept runs nothing",
                  "build it first, or name it too to accept its edits");
  }
  RunDetails details = accepted_run(pending.job, stages_.cache.last_record(report.target->label),
                                    pending.executor, stages_.cache, store_);
  details.record.reasons = report.reasons;
  stages_.runner.record_acceptance(*report.target, pending.job, pending.executor, details);
  place_run(task, details.record.result, true);
  report.status = Status::Cached;
  report.was_accepted = true;
  for (const std::string& reason : report.reasons) {
    if (reason.ends_with(" does not compile") || reason.ends_with(" is gone")) {
      report.warnings.push_back(reason + ", so the step may fail when it next runs");
    }
  }
  give_result(std::move(details.record.result), report);
}

void TargetBuilder::run_with_retries(PendingJob& pending, TargetReport& report,
                                     const Runner::OnSuccess& on_success) {
  Job& job = pending.job;
  const int retries = report.target->retries;
  const Strings reasons = report.reasons;
  Strings kept;
  for (int retry = 1;; ++retry) {
    if (stages_.runner.run(job, pending.executor, report, on_success) || report.usable) {
      return;
    }
    const auto names_files = [](const std::string& hint) { return contains(hint, "mlbuild get "); };
    if (const auto hint = std::ranges::find_if(report.hints, names_files); hint != report.hints.end()) {
      kept = {*hint};
    } else {
      report.hints.insert(report.hints.end(), kept.begin(), kept.end());
    }
    if (retry > retries || interrupt_count() > 0) {
      return;
    }
    display_.notice(
        fmt::format("{} failed ({}); retry {} of {}", report.label, report.error, retry, retries));
    if (job.purpose == Job::Purpose::Rebuild && report.times.run > 0) {
      job.purpose = Job::Purpose::Retry;
    }
    report.reasons = reasons;
    report.reasons.push_back(fmt::format("retry {} after: {}", retry, report.error));
  }
}

/// For --check. Its run counts as the maker of nothing, and outputs that differ are kept as a failed run's
/// are.
void TargetBuilder::require_same(RunRecord& record, const Hit& earlier, const Job& job) {
  const Result& expected = earlier.record.result;
  const Strings differences = output_differences(record.result, expected, store_);
  const std::vector<MadeOutput> outputs = std::exchange(record.result.outputs, {});
  record.facts.push_back({"check_of", expected.run});
  if (differences.empty()) {
    return;
  }
  const std::string left = join_path(run_folder(store_.layout(), job.run), kLeftovers);
  for (const MadeOutput& output : outputs) {
    remove_tree(join_path(left, output.path));
    make_folders(std::string(parent_path(join_path(left, output.path))));
    store_.get_copy(output.content, join_path(left, output.path));
  }
  const std::vector<RunRecord> stored = store_.results(job.key);
  const auto found =
      std::ranges::find(stored, expected.run, [](const RunRecord& other) { return other.result.run; });
  throw failure("--check: " + join(differences, "; "),
                likely_causes(record, found != stored.end() ? &*found : nullptr));
}

}  // namespace mlbuild
