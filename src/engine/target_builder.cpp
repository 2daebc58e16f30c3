#include "engine/target_builder.h"

#include <fmt/format.h>

#include "base/units.h"
#include "engine/outputs.h"
#include "os/interrupt.h"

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
  } catch (const Undecided& cause) {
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

TargetBuilder::TargetBuilder(BuildContext& context, std::span<const TargetReport> built)
    : context_(context), describer_(context, built), cache_(context), operator_(Operator::find) {}

void TargetBuilder::accept(Hit hit, TargetReport& report) {
  add_scraped_metrics(*report.target, hit.result, context_.store);
  if (!context_.options.dry_run) {
    context_.shared.share_if_new(hit.result);
  }
  report.is_placed = hit.is_placed;
  report.status = Status::Cached;
  report.reasons = std::move(hit.notes);
  report.result = std::move(hit.result);
  report.usable = true;
  judge(report);
}

void TargetBuilder::adopt(Result result, TargetReport& report) {
  cache_.adopt(*report.target, result);
  add_scraped_metrics(*report.target, result, context_.store);
  report.result = std::move(result);
  report.usable = true;
  judge(report);
}

void TargetBuilder::build_environment(TargetReport& report) {
  Environments& environments = context_.environments;
  const std::shared_ptr<const PinnedEnvironment> pinned = environments.pin(report.target->environment_parts);
  if (!context_.options.dry_run) {
    environments.provide(*pinned);
  } else if (!environments.is_installed(*pinned)) {
    throw Undecided("it is not installed");
  }
  report.status = environments.was_made(*pinned) ? Status::Ran : Status::Cached;
  report.result.emplace();
  report.usable = true;
}

void TargetBuilder::judge(TargetReport& report) const {
  const Strings misses =
      report.status == Status::Failed ? Strings() : missed_gates(*report.target, *report.result);
  if (misses.empty()) {
    return;
  }
  if (context_.options.dry_run && !report.is_trial) {
    report.reasons.push_back("would fail: " + join(misses, "; "));
    return;
  }
  report.status = Status::Failed;
  report.usable = false;
  report.error = join(misses, "; ");
}

Strings TargetBuilder::reasons_to_run(const Action& action, bool forced, bool damaged) {
  Strings reasons = cache_.explain_miss(action, damaged, !forced && action.target->cache);
  if (forced || !action.target->cache) {
    reasons.emplace_back(forced ? "forced with --force" : "cache = false");
  }
  return reasons;
}

std::unique_ptr<Action> TargetBuilder::check(bool forced, TargetReport& report) {
  std::unique_ptr<Action> pending;
  report_errors(report, [&] {
    if (report.target->kind == Target::Kind::Environment) {
      build_environment(report);
      return;
    }
    Action action = describer_.describe(*report.target, false);
    const bool may_hit = !forced && report.target->cache && !context_.options.check;
    bool damaged = false;
    std::optional<Hit> hit = may_hit ? cache_.find(action, false, damaged) : std::nullopt;
    if (!hit && may_hit && context_.options.dry_run) {
      hit = cache_.find_shared(action);
    }
    if (hit) {
      accept(std::move(*hit), report);
      for (const Material& material : action.materials) {
        report.sources_stamp += material.scan.stamp;
      }
    } else if (context_.options.dry_run) {
      report.status = Status::Stale;
      report.reasons = reasons_to_run(action, forced, damaged);
    } else {
      pending = std::make_unique<Action>(std::move(action));
    }
  });
  return pending;
}

void TargetBuilder::run(Action action, bool forced, const Strings& gpus, TargetReport& report) {
  report_errors(report, [&] {
    for (int false_starts = 0;;) {
      try {
        if (run_locked(action, forced, gpus, report)) {
          return;
        }
      } catch (const SourceChanged&) {
        if (++false_starts == kMostFalseStarts) {
          throw;
        }
      }
      action = describer_.describe(*report.target, true);
    }
  });
}

bool TargetBuilder::run_locked(const Action& action, bool forced, const Strings& gpus, TargetReport& report) {
  const Target& target = *action.target;
  if (steady_seconds() > action.described_at + kFreshSeconds) {
    return false;
  }
  const FileLock lock = context_.store.layout().lock_key(action.key, [&] {
    context_.display.notice(
        fmt::format("{} waits for the same step, which is running already", target.label.text()));
  });
  const bool waited_long = steady_seconds() > action.described_at + 2 * kFreshSeconds;

  bool damaged = false;
  std::optional<Hit> hit = !forced && target.cache ? cache_.find(action, true, damaged) : std::nullopt;
  if (!hit && !forced && target.cache) {
    hit = cache_.find_shared(action);
  }
  if (hit && !context_.options.check) {
    accept(std::move(*hit), report);
    return true;
  }
  if (!hit && context_.options.check && target.cache) {
    report.reasons = reasons_to_run(action, false, damaged);
    throw failure("--check has no result to compare with: " + join(report.reasons, "; "), "build it first");
  }
  if (!hit && waited_long && std::ranges::any_of(action.materials, may_be_mounted)) {
    return false;
  }

  for (const Material& material : action.materials) {
    if (material.producer != nullptr &&
        !context_.shared.supply(material.result->run, material.scan.content)) {
      throw_if_interrupted();
      throw SupplyFailed(material.producer->label.text());
    }
  }
  RunRequest request{action, operator_.get(), gpus,
                     hit ? Strings{"--check"} : reasons_to_run(action, forced, damaged),
                     forced || context_.options.check};
  if (hit) {
    add_scraped_metrics(target, hit->result, context_.store);
    request.compare = &hit->result;
  }
  TargetReport outcome = run_once(context_, cache_, request);
  for (int retry = 1; retry <= target.retries && !outcome.usable && interrupt_count() == 0; ++retry) {
    context_.display.notice(fmt::format("{} failed ({}); retry {} of {}", target.label.text(), outcome.error,
                                        retry, target.retries));
    request.afresh = false;
    request.reasons.resize(request.reasons.size() - (retry > 1 ? 1 : 0));
    request.reasons.push_back(fmt::format("retry {} after: {}", retry, outcome.error));
    const double spent = outcome.spent;
    outcome = run_once(context_, cache_, request);
    outcome.spent += spent;
  }
  outcome.is_trial = report.is_trial;
  outcome.chosen = std::move(report.chosen);
  outcome.checked_at = report.checked_at;
  outcome.started_at = report.started_at;
  report = std::move(outcome);
  if (report.usable) {
    judge(report);
  }
  return true;
}

}  // namespace mlbuild
