#include "cache/stopped_trials.h"

#include "base/encoding.h"

namespace mlbuild {
namespace {

/// A trial that is poor by one metric may be good by another.
ActionKey stopped_key(const Job& job) {
  const MedianRule& rule = *job.stop_rule;
  const Named<std::string>* pattern = find_named(job.scrape, rule.metric);
  return {Digest::of("stopped" + encode(job.key) + encode(rule.metric) + encode(rule.minimize) +
                     (pattern != nullptr ? pattern->value : ""))};
}

}  // namespace

Result put_stopped_trial(const Job& job, RunRecord record, Store& store) {
  record.result.key = stopped_key(job);
  record.result.strong_key = {};
  const FileLock contents = store.layout().lock_contents(FileLock::Mode::Shared);
  store.put_result(record, false);
  return std::move(record.result);
}

std::optional<RunRecord> find_stopped_trial(const Job& job, Platform& platform, Cache& cache, Store& store) {
  for (RunRecord& record : store.results(stopped_key(job))) {
    if (cache.validator()
            .validate(cache.evidence_of(record.result), {&job, &platform}, Detail::AnyChange)
            .holds()) {
      return std::move(record);
    }
  }
  return std::nullopt;
}

}  // namespace mlbuild
