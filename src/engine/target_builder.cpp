#include "engine/target_builder.h"

#include <fmt/format.h>

#include "action/unknown_in_dry_run.h"
#include "cache/file_order.h"
#include "cache/lazy_files.h"
#include "cache/recording.h"
#include "cache/stopped_trials.h"
#include "cache/workspace_inputs.h"
#include "cache/workspace_use.h"
#include "engine/gates.h"
#include "engine/inputs/job_view.h"
#include "engine/repeat/differences.h"
#include "execution/machine_queue.h"
#include "graph/metric_names.h"
#include "os/process/interrupt.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

/// Warns in the report of edits that may break the step.
void require_only_edits(const Changes& changes, TargetReport& report) {
  Strings others;
  for (const Change& change : changes) {
    const bool is_observed = change.subject == Change::Subject::Observed;
    if ((change.subject != Change::Subject::Source && !is_observed) || change.kind == Change::Kind::Lost) {
      others.push_back(change.text);
    } else if (is_observed && (change.kind == Change::Kind::Broken || change.kind == Change::Kind::Removed)) {
      report.warnings.push_back(change.text + ", so the step may fail when it next runs");
    }
  }
  if (!others.empty()) {
    throw failure("only edits to sources can be accepted, and more has changed: " + join(others, "; "));
  }
}

}  // namespace

void report_exception(TargetReport& report) {
  try {
    throw;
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

std::unique_ptr<PendingJob> TargetBuilder::check(const Task& task) {
  TargetReport& report = task.report;
  const bool is_dry_run = context_.options.is_dry_run();
  try {
    if (report.target->kind == Target::Kind::Environment) {
      build_environment(report);
      return nullptr;
    }
    Executor& executor = context_.executors.for_target(*report.target);
    PendingJob pending{
        stages_.actions.describe(*report.target, executor.platform(), task.built, report.reads), executor};
    pending.job.scrape = report.target->scrape;
    pending.job.stop_rule = report.stop_rule;
    if (report_earlier_stop(task, pending)) {
      return nullptr;
    }
    Lookup lookup = context_.options.mode == BuildMode::Check
                        ? Lookup()
                        : look_up(task, pending, is_dry_run ? Query::Depth::DryRun : Query::Depth::Quick);
    if (lookup.hit) {
      report_result(std::move(lookup.hit->record.result), report);
      // A remembered hit would not repeat a warning.
      report.is_repeatable = report.warnings.empty() && !check_tracked_data(*report.result) &&
                             !report.target->copy_back &&
                             (lookup.hit->place == Hit::Place::Outputs || !report.is_placed);
      std::ranges::move(lookup.reads, std::back_inserter(report.reads));
    } else if (is_dry_run) {
      report.status = Status::Stale;
      report.reasons = std::move(lookup.reasons);
    } else {
      return std::make_unique<PendingJob>(std::move(pending));
    }
  } catch (const std::exception&) {
    report_exception(report);
  }
  return nullptr;
}

bool TargetBuilder::report_earlier_stop(const Task& task, const PendingJob& pending) {
  std::optional<RunRecord> record =
      pending.job.stop_rule
          ? find_stopped_trial(pending.job, pending.executor.platform(), stages_.cache, context_.store)
          : std::nullopt;
  if (!record || task.forced) {
    if (record && !context_.options.is_dry_run()) {
      context_.store.discard(*record);
    }
    return false;
  }
  if (!context_.options.is_dry_run()) {
    context_.store.note_use(record->result);
  }
  task.report.status = Status::Stopped;
  task.report.reasons = {"in an earlier build", record->reasons.at(0)};
  add_scraped_metrics(*task.report.target, record->result, context_.store, context_.workspace);
  task.report.result = std::move(record->result);
  return true;
}

void TargetBuilder::run(const Task& task, PendingJob& pending, const Strings& gpus, CpuShare cpu_share) {
  pending.job.gpus = gpus;
  pending.job.cpu_share = cpu_share;
  try {
    // It comes before the job's lock, for which a build that has the CPUs may be waiting.
    std::optional<QueueTicket> ticket;
    if (const Job& job = pending.job;
        context_.options.queues_steps && &pending.executor == &context_.executors.local()) {
      ticket.emplace(context_.workspace.variables, Demand{job.threads() * job.action.nodes}, "")
          .wait_for_turn();
    }
    const FileLock held = lock(task, pending.job);
    for (int false_starts = 1;; ++false_starts) {
      try {
        if (const std::optional<Plan> plan = decide(task, pending)) {
          execute(task, pending, *plan);
        }
        return;
      } catch (const SourceChanged&) {
        if (false_starts == SourceChanged::kMostFalseStarts) {
          throw;
        }
        stages_.actions.inputs().restore(pending.job, true);
      }
    }
  } catch (const std::exception&) {
    report_exception(task.report);
  }
}

FileLock TargetBuilder::lock(const Task& task, const Job& job) {
  return context_.store.layout().lock_key(job.snapshot_key(), [&] {
    context_.display.notice(task.report.label + " waits for the same step, which is running already");
  });
}

Lookup TargetBuilder::look_up(const Task& task, const PendingJob& pending, Query::Depth depth) {
  TargetReport& report = task.report;
  const Target& target = *report.target;
  Materializer& materializer = stages_.materializer;
  const bool is_dry_run = context_.options.is_dry_run();
  // A quick lookup finds nothing in the shared cache, whose files are left there until they are needed.
  const bool needs_files = depth == Query::Depth::Quick ? materializer.is_to_be_placed(target, task.requested)
                                                        : materializer.is_wanted(target, task.requested);
  const bool was_left_out = !materializer.places_all() && !materializer.has_folder(target);
  Query query{target, pending.job, pending.executor.platform(), depth, task.forced, needs_files};
  Lookup lookup = stages_.cache.look_up(query);
  while (lookup.hit && !is_dry_run && !materializer.place_hit(query, *lookup.hit)) {
    query.rejected.push_back(lookup.hit->record.result.run);
    lookup = stages_.cache.look_up(query);
  }
  for (const RunRecord& record : depth == Query::Depth::Full ? lookup.damaged : std::vector<RunRecord>()) {
    if (!lookup.hit || lookup.hit->record.result.run != record.result.run) {
      context_.store.discard(record);
    }
  }
  if (!lookup.hit) {
    return lookup;
  }
  const bool is_shared = lookup.hit->place == Hit::Place::SharedCache;
  report.status = Status::Cached;
  report.is_placed = needs_files || (!is_shared && materializer.places_all());
  report.reasons = is_shared ? Strings{"from the shared cache"} : Strings();
  std::ranges::move(lookup.notes, std::back_inserter(report.reasons));
  report.warnings.clear();
  if (pending.is_from_expansion) {
    report.facts = lookup.hit->record.facts;
  }
  if (!is_dry_run && !names_share(target.label.name)) {
    context_.history.run_reused(lookup.hit->record.result.run);
  }
  if (!is_dry_run) {
    std::ranges::move(stages_.publisher.publish_hit(pending.job, lookup.hit->record.result),
                      std::back_inserter(report.warnings));
  }
  for (const std::string& path : report.is_placed && !was_left_out ? lookup.hit->altered : Strings()) {
    report.reasons.push_back(fmt::format("{} {}, which was changed or removed in mlbuild-out",
                                         is_dry_run ? "would restore" : "restored", printable(path)));
  }
  return lookup;
}

std::optional<TargetBuilder::Plan> TargetBuilder::decide(const Task& task, const PendingJob& pending) {
  TargetReport& report = task.report;
  const BuildMode mode = context_.options.mode;
  Lookup lookup = look_up(task, pending, Query::Depth::Full);
  if (lookup.hit && mode == BuildMode::Check) {
    report.reasons = {"--check"};
    // A hit in mlbuild-out has only the result of its record.
    const RunRecord record = context_.store.record_of(lookup.hit->record.result).value_or(lookup.hit->record);
    return Plan{Job::Purpose::Repeat, std::move(lookup.hit->record.result), CpuShare::of(record)};
  }
  if (lookup.hit) {
    report_result(std::move(lookup.hit->record.result), report);
    return std::nullopt;
  }
  report.reasons = std::move(lookup.reasons);
  if (mode == BuildMode::Accept) {
    accept_edits(task, pending);
    return std::nullopt;
  }
  if (mode == BuildMode::Check && report.target->cache) {
    throw failure("--check has no result to compare with: " + join(report.reasons, "; "), "build it first");
  }
  return Plan{task.forced || mode == BuildMode::Check ? Job::Purpose::Rebuild : Job::Purpose::Build};
}

void TargetBuilder::execute(const Task& task, PendingJob& pending, const Plan& plan) {
  TargetReport& report = task.report;
  Job& job = pending.job;
  if (job.action.readable) {
    context_.data.check_shown(job.view);
  }
  stages_.materializer.supply_inputs(job);
  stages_.actions.prepare_to_run(job, *report.target, pending.executor.platform());
  job.purpose = plan.purpose;
  if (plan.expected) {
    job.stop_rule.reset();
  }
  job.cpu_share = plan.cpu_share.value_or(job.cpu_share);
  const Strings reasons = report.reasons;
  for (int retry = 1;; ++retry) {
    Run run = stages_.runner.execute(job, pending.executor, report);
    const Result result = run.record.result;
    const Needs needs = run.outcome.needs;
    if (pending.is_from_expansion) {
      report.facts = run.record.facts;
    }
    conclude(task, plan, run);
    const bool is_done = stages_.runner.finish(std::move(run), report);
    if (report.status == Status::Ran) {
      std::ranges::move(stages_.cache.reads_beyond_action(result, job), std::back_inserter(report.reads));
      report_result(plan.expected.value_or(result), report);
    }
    if (!needs.empty() && interrupt_count() == 0 && meet_needs(job, needs, context_)) {
      context_.display.notice(fmt::format("{} starts again: {}", report.label, report.error));
      report.reasons = reasons;
      --retry;
      continue;
    }
    if (is_done || report.usable || report.status == Status::Stopped || retry > report.target->retries ||
        interrupt_count() > 0) {
      return;
    }
    context_.display.notice(fmt::format("{} failed ({}); retry {} of {}", report.label, report.error, retry,
                                        report.target->retries));
    if (job.purpose == Job::Purpose::Rebuild && report.times.run > 0) {
      job.purpose = Job::Purpose::Retry;
    }
    report.reasons = reasons;
    report.reasons.push_back(fmt::format("retry {} after: {}", retry, report.error));
  }
}

/// Commits a run that succeeded or, for --check, compares it. Trouble goes into the run.
void TargetBuilder::conclude(const Task& task, const Plan& plan, Run& run) {
  try {
    if (run.succeeded() && plan.expected) {
      // What depends on it can be checked too, whether or not it repeats.
      task.report.result = plan.expected;
      task.report.usable = true;
      require_same(run.record, *plan.expected, context_.store);
    } else if (run.succeeded()) {
      commit(task, run.record.result, run.outcome.is_reusable(run.job));
      // Scraped metrics go to the lineage, but not into the stored result, as their patterns may yet change.
      add_scraped_metrics(*task.report.target, run.record.result, context_.store, context_.workspace);
    }
  } catch (const Error& error) {
    run.trouble = error;
  }
}

void TargetBuilder::commit(const Task& task, const Result& result, bool reusable) {
  TargetReport& report = task.report;
  report.is_placed = stages_.materializer.is_to_be_placed(*report.target, task.requested);
  stages_.materializer.place_run(*report.target, result, reusable, report.is_placed);
  report.is_reusable = reusable;
}

void TargetBuilder::adopt(const Task& task, Result result) {
  TargetReport& report = task.report;
  report.is_placed = stages_.materializer.is_to_be_placed(*report.target, task.requested);
  if (!context_.options.is_dry_run()) {
    stages_.materializer.adopt(*report.target, result, report.is_placed);
  }
  report_result(std::move(result), report);
}

/// Says whether an observed step used any.
bool TargetBuilder::check_tracked_data(const Result& result) {
  const InputSet used = result.workspace_inputs && !context_.workspace.tracked().empty()
                            ? stages_.cache.input_set(result.workspace_inputs)
                            : InputSet();
  return used.inputs && context_.data.check_used(*used.inputs);
}

void TargetBuilder::report_result(Result result, TargetReport& report) {
  check_tracked_data(result);
  std::ranges::move(add_scraped_metrics(*report.target, result, context_.store, context_.workspace),
                    std::back_inserter(report.warnings));
  const bool awaits_matrix = !report.is_trial && has_gate_on_mean(*report.target);
  const Strings misses =
      missed_gates(*report.target, result, awaits_matrix ? GateScope::Own : GateScope::All);
  report.result = std::move(result);
  report.usable = misses.empty() || (context_.options.is_dry_run() && !report.is_trial);
  if (!report.usable) {
    report.status = Status::Failed;
    report.error = join(misses, "; ");
  } else if (!misses.empty()) {
    report.reasons.push_back("would fail: " + join(misses, "; "));
  }
}

/// Gives a job the result of the target's last run. Throws unless its sources are all that differs.
void TargetBuilder::accept_edits(const Task& task, const PendingJob& pending) {
  TargetReport& report = task.report;
  if (!task.requested) {
    throw failure("it is stale, and accept runs nothing",
                  "build it first, or name it too to accept its edits");
  }
  Platform& platform = pending.executor.platform();
  const Job& job = pending.job;
  Store& store = context_.store;
  const std::optional<RunRecord> last =
      store.record_of(context_.last_results.find(report.target->label).value_or(Result()));
  const auto is_stored = [&](const MadeOutput& output) { return store.has_content(output.content, ""); };
  if (!last || !job.action.cache || !std::ranges::all_of(last->result.outputs, is_stored)) {
    throw failure("the store has no earlier result of it to accept", "build it");
  }
  const Manifest manifest(last->manifest);
  Evidence evidence = stages_.cache.evidence_of(last->result);
  evidence.manifest = &manifest;
  require_only_edits(stages_.cache.validator().validate(evidence, {&job, &platform}).changes, report);

  RunDetails details{.record = begin_record(job), .host_inputs = evidence.host.inputs};
  RunRecord& record = details.record;
  record.status = RunStatus::Done;
  record.reasons = report.reasons;
  record.history = last->history;
  record.result = last->result;
  record.result.key = job.key;
  record.result.accepted_from = last->result.run;
  keep_sources(job, store);
  if (job.action.readable) {
    // The edited code has not run, so it may read anything that it is shown.
    ObservedInputs inputs = everything_in(*job.action.readable, *evidence.workspace.inputs);
    for (const ObservedInput& input : *evidence.workspace.inputs) {
      if (input.kind == ObservedInput::Kind::Variable || job.view.lazy_top(input.name) != nullptr) {
        inputs.push_back(input.kind == ObservedInput::Kind::Code ? ObservedInput{.name = input.name} : input);
      }
    }
    inputs = with_present_states(std::move(inputs), job);
    if (const auto edited = keep_files_read(inputs, *tree_shown(job, inputs), job.readable_folder, store);
        !edited.empty()) {
      throw SourceChanged(edited[0].name);
    }
    if (predates_outside_files(inputs)) {
      std::ranges::move(named_variable_inputs(inputs, job, store), std::back_inserter(inputs));
      sort_unique(inputs);
    }
    note_files_read(job, inputs, record);
    store.put_bytes(encode(inputs));
    details.workspace_inputs = std::make_shared<const ObservedInputs>(inputs);
  }
  if (record.result.file_order) {
    record_order(order_now(job, details.workspace_inputs.get(), store), store, record);
  }
  stages_.runner.record_acceptance(*report.target, job, details);
  commit(task, record.result, true);
  report.status = Status::Cached;
  report.was_accepted = true;
  report_result(std::move(record.result), report);
}

void TargetBuilder::build_environment(TargetReport& report) {
  const std::shared_ptr<const PinnedEnvironment> pinned =
      stages_.actions.environment_of(*report.target, report.reads);
  if (!context_.options.is_dry_run()) {
    context_.environments.provide(*pinned);
  } else if (!context_.environments.is_installed(*pinned)) {
    throw UnknownInDryRun("it is not installed");
  }
  report.status = context_.environments.was_made(*pinned) ? Status::Ran : Status::Cached;
  report.result.emplace();
  report.usable = true;
}

}  // namespace mlbuild
