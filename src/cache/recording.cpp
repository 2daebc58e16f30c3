#include "cache/recording.h"

#include "action/code_use.h"
#include "base/encoding.h"
#include "cache/file_order.h"
#include "cache/lazy_files.h"
#include "cache/result_index.h"
#include "cache/workspace_inputs.h"
#include "os/fs/sync.h"

namespace mlbuild {

RunRecord begin_record(const Job& job) {
  return {
      .result = {.run = job.run, .key = job.key, .searched_working_folder = true, .keeps_folds_apart = true},
      .label = job.action.label,
      .manifest = job.recorded_manifest().text(),
      .inputs = job.action.files,
      .action = std::make_shared<const Action>(job.recorded_action())};
}

void note_files_read(const Job& job, const ObservedInputs& inputs, RunRecord& record, const Tree* shown) {
  const std::shared_ptr<const Tree> present = shown != nullptr ? nullptr : tree_shown(job, inputs);
  const Tree& tree = shown != nullptr ? *shown : *present;
  record.result.workspace_inputs = Digest::of(encode(inputs));
  record.result.strong_key = strong_key_of(job, inputs);
  Action used = job.recorded_action();
  used.readable = std::make_shared<const Tree>(used_part(inputs, tree));
  // So that `reproduce` passes them on.
  for (const ObservedInput& input : inputs) {
    if (input.kind == ObservedInput::Kind::Variable && input.state) {
      put_named(used.pass_env, {input.name, input.state.hex(), {}});
    }
  }
  record.action = std::make_shared<const Action>(std::move(used));
  record.inputs = job.action.files;
  std::ranges::move(files_read(inputs, tree), std::back_inserter(record.inputs));
}

void end_record(const Job& job, Outcome& outcome, Store& store, RunRecord& record) {
  Result& result = record.result;
  record.status = outcome.status;
  record.error = outcome.error;
  record.continues = outcome.resumption.runs;
  record.checkpoint = outcome.checkpoint;
  record.host = outcome.host.empty() ? record.host : outcome.host;
  for (const Fact& fact : outcome.facts) {
    Fact* known = find_named(record.facts, fact.name);
    (known != nullptr ? *known : record.facts.emplace_back()) = fact;
  }
  result.outputs = outcome.outputs;
  result.metrics = outcome.metrics;
  result.logged_params = outcome.logged_params;
  result.observed = outcome.observed;
  result.seconds = outcome.times.run;
  const std::string host_inputs = outcome.host_inputs ? encode(*outcome.host_inputs) : "";
  result.host_inputs = outcome.host_inputs ? Digest::of(host_inputs) : Digest();
  if (outcome.workspace_inputs) {
    note_files_read(job, *outcome.workspace_inputs, record, outcome.shown.get());
  }
  if (!outcome.succeeded() && outcome.status != RunStatus::Stopped) {
    return;
  }

  const FileLock contents = store.layout().lock_contents(FileLock::Mode::Shared);
  if (const std::optional<std::string> log = try_read_file(job.log_path)) {
    result.log = store.put_bytes(*log);
  }
  if (!outcome.history.empty()) {
    record.history = store.put_stream([&](const ByteSink& sink) { outcome.history.encode_to(sink); });
  }
  if (outcome.host_inputs) {
    store.put_bytes(host_inputs);
  }
  if (outcome.workspace_inputs) {
    store.put_bytes(encode(*outcome.workspace_inputs));
    for (const Digest& text : code_texts(*outcome.workspace_inputs)) {
      store.put_copy(store.layout().source(text), text);
    }
  }
  if (outcome.file_order) {
    record_order(*outcome.file_order, store, record);
  }
  if (outcome.is_reusable(job)) {
    // A sync now would wait for the outputs too.
    const bool syncs_later = outcome.syncing.valid();
    put_indexed_result(job, record, store, outcome.times.is_worth_syncing() && !syncs_later);
    if (syncs_later) {
      outcome.syncing =
          std::async(std::launch::deferred,
                     [outputs = outcome.syncing, result = Sync({store.layout().results(result.storage_key()),
                                                                store.layout().path_sets(result.key)})] {
                       outputs.get();
                       result.run();
                     });
    }
  }
}

}  // namespace mlbuild
