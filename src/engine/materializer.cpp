#include "engine/materializer.h"

#include "action/code_use.h"
#include "cache/recording.h"
#include "cache/workspace_inputs.h"
#include "engine/gates.h"
#include "os/process/interrupt.h"
#include "worker/staging/staging.h"

namespace mlbuild {

void add_trees(RunDetails& details, Store& store) {
  const auto add = [&](const Content& content) {
    if (std::shared_ptr<const Tree> tree = content.is_folder() ? store.get_tree(content.digest) : nullptr) {
      details.trees.emplace_back(content.digest, std::move(tree));
    }
  };
  std::ranges::for_each(details.record.result.outputs, add, &MadeOutput::content);
  std::ranges::for_each(details.record.inputs, add, &UsedInput::content);
}

bool Materializer::has_folder(const Target& target) const {
  return link_status_of(outputs_.path_of(target.label, "")).exists();
}

bool Materializer::place_hit(const Query& query, const Hit& hit) {
  const Result& result = hit.record.result;
  if (hit.place == Hit::Place::Outputs) {
    confirm_placed(query, result);
  } else if (hit.place == Hit::Place::Store && names_share(query.target.label.name)) {
    if (!confirm_share(query, hit.record)) {
      return false;
    }
  } else if (hit.place == Hit::Place::Store && !query.needs_files && workspace_.outputs.only_requested) {
    const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
    store_.note_use(result.key);
    const auto is_sound = [&](const MadeOutput& output) { return store_.has_content(output.content, ""); };
    if (!std::ranges::all_of(result.outputs, is_sound)) {
      return false;
    }
    confirm_placed(query, result);
    if (last_results_.find(query.target.label).value_or(Result()).run != result.run) {
      last_results_.put(query.target.label, result);
    }
  } else if (hit.place == Hit::Place::Store) {
    const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
    store_.note_use(result.key);
    if (!place(query.target, hit.record)) {
      return false;
    }
  } else if (query.needs_files) {
    const auto supply = [&](const MadeOutput& output) { return shared_.supply(result.run, output.content); };
    if (!std::ranges::all_of(result.outputs, supply)) {
      return false;
    }
    const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
    if (!place(query.target, hit.record)) {
      throw failure("its outputs were damaged in the store as they were written",
                    "run `mlbuild fsck`, and check the disk");
    }
    store_.put_result(hit.record, false);
  } else {
    record_found(query.target, hit.record);
  }
  if (hit.place == Hit::Place::SharedCache) {
    keep_sources(query.job, store_);
    if (const auto read =
            result.workspace_inputs ? cache_.observed_inputs(result.workspace_inputs) : nullptr) {
      keep_files_read(*read, *query.job.action.readable, query.job.readable_folder, store_);
      for (const Digest& text : code_texts(*read)) {
        store_.put_copy(store_.layout().blob(text), text, Store::Shelf::Sources);
      }
    }
  }
  return true;
}

/// Parallel builds may have told the lineage in another order than they placed their outputs, and a lineage
/// may have been restored or emptied.
void Materializer::confirm_placed(const Query& query, const Result& result) {
  {
    const std::lock_guard lock(mutex_);
    used_.push_back(result.key);
  }
  const std::string& label = query.job.action.label;
  if (history_.placed_run(label) == result.run) {
    return;
  }
  // If gc has taken its record, this is all that is still known.
  RunRecord record = begin_record(query.job);
  record.result = result;
  record.status = RunStatus::Done;
  for (RunRecord& stored : store_.results(result.key)) {
    if (stored.result.run == result.run) {
      record = std::move(stored);
    }
  }
  record_found(query.target, record);
  history_.outputs_placed(label, result.run);
}

/// Its files are read only when the union is placed, so here gc is just kept from taking them.
bool Materializer::confirm_share(const Query& query, const RunRecord& record) {
  {
    const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
    if (!touch_file(store_.layout().results(record.result.key)) && errno == ENOENT) {
      return false;
    }
  }
  if (!history_.previous(query.job.action.label)) {
    record_found(query.target, record);
  }
  return true;
}

/// A target with `each` may have very many files, of which few have changed.
bool Materializer::write_outputs(const Target& target, const Result& result) {
  return (target.each && outputs_.update(target.label, result.outputs)) ||
         outputs_.place(target.label, result.outputs);
}

bool Materializer::place(const Target& target, const RunRecord& record) {
  if (names_share(target.label.name)) {
    record_found(target, record);
    return true;
  }
  if (!write_outputs(target, record.result)) {
    return false;
  }
  record_found(target, record);
  history_.outputs_placed(target.label.text(), record.result.run);
  last_results_.put(target.label, record.result);
  return true;
}

void Materializer::record_found(const Target& target, const RunRecord& record) {
  RunDetails details{record, {}, nullptr, {}};
  add_scraped_metrics(target, details.record.result, store_, workspace_);
  details.history = store_.get_history(record);
  add_scraped_history(target, details, store_, workspace_);
  if (record.result.host_inputs) {
    details.host_inputs = cache_.observed_inputs(record.result.host_inputs);
  }
  if (record.result.workspace_inputs) {
    details.workspace_inputs = cache_.observed_inputs(record.result.workspace_inputs);
  }
  add_trees(details, store_);

  // The run may be another checkout's, and its log comes along.
  const std::string log = workspace_.log_folder() + "/" + record.result.run;
  if (record.result.log && is_name(record.result.run) && !status_of(log).exists()) {
    if (const std::optional<std::string> text = store_.get_bytes(record.result.log)) {
      make_folders(workspace_.log_folder());
      replace_file(log, *text);
    }
  }
  history_.run_found(details);
}

void Materializer::place_run(const Target& target, const Result& result, bool reusable, bool with_files) {
  if (names_share(target.label.name)) {
    return;
  }
  const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
  if (with_files && !write_outputs(target, result)) {
    throw failure("its outputs were damaged in the store as they were written",
                  "run `mlbuild fsck`, and check the disk");
  }
  last_results_.put(target.label,
                    reusable ? result : Result{.outputs = result.outputs, .seconds = result.seconds});
  history_.outputs_placed(target.label.text(), result.run);
}

void Materializer::adopt(const Target& target, const Result& result, bool with_files) {
  const std::optional<Result> remembered = last_results_.find(target.label);
  if (remembered && remembered->run == result.run && history_.placed_run(target.label.text()) == result.run &&
      (!with_files || outputs_.altered(target.label, result.outputs).empty())) {
    return;
  }
  for (const MadeOutput& output : result.outputs) {
    if (!shared_.supply(result.run, output.content)) {
      throw SupplyFailed("the best trial of " + target.label.text());
    }
  }
  if (with_files && !outputs_.place(target.label, result.outputs)) {
    throw failure("the store has lost the outputs that it is to have",
                  "run `mlbuild clean`, then build again");
  }
  history_.outputs_placed(target.label.text(), result.run);
  last_results_.put(target.label, result);
}

void Materializer::supply_inputs(const Job& job) {
  for (const UsedInput& file : job.action.files) {
    if (!looks_like_label(file.origin)) {
      if (job.local[&file - job.action.files.data()].is_stored && !file.is_excerpt) {
        data_.supply(job.action, file);
      }
    } else if (!shared_.supply(file.producer, file.content)) {
      throw_if_interrupted();
      throw SupplyFailed(file.origin_for_display());
    }
  }
}

void Materializer::keep_only(const Label& family, const std::vector<Label>& members, bool has_own_result) {
  outputs_.keep_only(members);
  Strings labels = has_own_result ? Strings{family.text()} : Strings();
  std::ranges::transform(members, std::back_inserter(labels), &Label::text);
  history_.members_placed(family.text(), labels);
}

void Materializer::note_uses() {
  std::ranges::sort(used_);
  store_.note_uses(std::exchange(used_, {}));
}

}  // namespace mlbuild
