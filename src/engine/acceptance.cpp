#include "engine/acceptance.h"

#include "base/encoding.h"
#include "cache/reasons.h"
#include "cache/recording.h"
#include "cache/workspace_inputs.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

Strings other_differences(const Job& job, const RunRecord& last, Executor& executor, Cache& cache,
                          Store& store) {
  Strings differences = manifest_differences(Manifest(last.manifest), job, store);
  std::erase_if(differences, [](const std::string& text) { return text.starts_with("source "); });
  const Strings host = cache.host_differences(last.result.host_inputs, executor)
                           .value_or(Strings{"the record of what it used of the host is lost"});
  differences.insert(differences.end(), host.begin(), host.end());
  return differences;
}

}  // namespace

RunDetails accepted_run(const Job& job, const std::optional<RunRecord>& last, Executor& executor,
                        Cache& cache, Store& store) {
  const auto is_stored = [&](const MadeOutput& output) { return store.has_content(output.content, ""); };
  if (!last || !job.action.cache || !std::ranges::all_of(last->result.outputs, is_stored)) {
    throw failure("the store has no earlier result of it to accept", "build it");
  }
  if (const Strings others = other_differences(job, *last, executor, cache, store); !others.empty()) {
    throw failure("only edits to sources can be accepted, and more has changed: " + join(others, "; "));
  }
  RunDetails details{begin_record(job)};
  RunRecord& record = details.record;
  record.status = RunStatus::Done;
  record.history = last->history;
  record.result = last->result;
  record.result.key = job.key;
  record.result.accepted_from = last->result.run;
  keep_sources(job, store);
  if (last->result.host_inputs) {
    details.host_inputs = cache.observed_inputs(last->result.host_inputs);
  }
  if (job.action.readable) {
    const std::shared_ptr<const ObservedInputs> before = cache.observed_inputs(last->result.workspace_inputs);
    if (!before) {
      throw failure("the record of what it read is lost", "build it");
    }
    details.workspace_inputs =
        std::make_shared<const ObservedInputs>(as_they_are_now(*before, *job.action.readable));
    if (const auto edited =
            keep_files_read(*details.workspace_inputs, *job.action.readable, job.readable_folder, store);
        !edited.empty()) {
      throw SourceChanged(edited[0].name);
    }
    note_files_read(job, *details.workspace_inputs, record);
    store.put_bytes(encode(*details.workspace_inputs));
  }
  return details;
}

}  // namespace mlbuild
