#include "engine/acceptance.h"

#include "cache/recording.h"
#include "cache/workspace_inputs.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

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

RunDetails accepted_run(TargetReport& report, const Job& job, Platform& platform, Cache& cache,
                        const BuildContext& context) {
  Store& store = context.store;
  const std::optional<RunRecord> last =
      store.record_of(context.last_results.find(report.target->label).value_or(Result()));
  const auto is_stored = [&](const MadeOutput& output) { return store.has_content(output.content, ""); };
  if (!last || !job.action.cache || !std::ranges::all_of(last->result.outputs, is_stored)) {
    throw failure("the store has no earlier result of it to accept", "build it");
  }
  const Manifest manifest(last->manifest);
  Evidence evidence = cache.evidence_of(last->result);
  evidence.manifest = &manifest;
  require_only_edits(cache.validator().validate(evidence, {&job, &platform}).changes, report);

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
    const Tree& tree = *job.action.readable;
    const ObservedInputs inputs = everything_in(tree, *evidence.workspace.inputs);
    if (const auto edited = keep_files_read(inputs, tree, job.readable_folder, store); !edited.empty()) {
      throw SourceChanged(edited[0].name);
    }
    note_files_read(job, inputs, record);
    store.put_bytes(encode(inputs));
    details.workspace_inputs = std::make_shared<const ObservedInputs>(inputs);
  }
  return details;
}

}  // namespace mlbuild
