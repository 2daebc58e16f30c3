#include "engine/materializer.h"

#include "action/code_use.h"
#include "base/path.h"
#include "cache/lazy_files.h"
#include "cache/recording.h"
#include "cache/workspace_inputs.h"
#include "engine/gates.h"
#include "os/process/interrupt.h"
#include "worker/staging/staging.h"
#include "workspace/workspace_reader.h"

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

RecordedReads reads_of_outputs(const Label& label, const Result& result, bool is_placed) {
  const std::string folder = label.output_folder();
  if (!is_placed) {
    return {{RecordedRead::Kind::Output, folder, answer_for({})}};
  }
  RecordedReads reads;
  for (const MadeOutput& output : result.outputs) {
    reads.push_back({RecordedRead::Kind::Output, join_path(folder, output.path), answer_for(output.content)});
  }
  return reads;
}

RecordedRead read_members(const Workspace& workspace, const std::string& folder) {
  const Strings names = names_of(list_folder(join_path(workspace.output_folder(), folder)));
  return {RecordedRead::Kind::Members, folder, Digest::of(encode(names))};
}

bool Materializer::is_wanted(const Target& target, bool requested) const {
  return names_share(target.label.name) ||
         (!context_.options.is_grid && (requested || target.copy_back || has_folder(target)));
}

bool Materializer::is_to_be_placed(const Target& target, bool requested) const {
  return places_all() || is_wanted(target, requested);
}

bool Materializer::has_folder(const Target& target) const {
  return link_status_of(context_.outputs.path_of(target.label, "")).exists();
}

bool Materializer::place_hit(const Query& query, const Hit& hit) {
  const Result& result = hit.record.result;
  if (hit.place == Hit::Place::Outputs) {
    confirm_placed(query, result);
    return true;
  }
  if (hit.place == Hit::Place::Store && names_share(query.target.label.name)) {
    return confirm_share(query, hit.record);
  }
  if (hit.place == Hit::Place::Store) {
    const FileLock contents = context_.store.layout().lock_contents(FileLock::Mode::Shared);
    context_.store.note_use(result);
    if (query.needs_files || places_all()) {
      return place(query.target, hit.record);
    }
    const auto is_sound = [&](const MadeOutput& output) {
      return context_.store.has_content(output.content, "");
    };
    if (!std::ranges::all_of(result.outputs, is_sound)) {
      return false;
    }
    confirm_placed(query, result);
    if (!context_.options.is_grid &&
        context_.last_results.find(query.target.label).value_or(Result()).run != result.run) {
      context_.last_results.put(query.target.label, result);
    }
    return true;
  }
  // It is in the shared cache.
  if (query.needs_files) {
    const auto supply = [&](const MadeOutput& output) {
      return context_.shared.supply(result.run, output.content);
    };
    if (!std::ranges::all_of(result.outputs, supply)) {
      return false;
    }
    const FileLock contents = context_.store.layout().lock_contents(FileLock::Mode::Shared);
    if (!place(query.target, hit.record)) {
      throw failure("its outputs were damaged in the store as they were written",
                    "run `mlbuild fsck`, and check the disk");
    }
    put_indexed_result(query.job, hit.record, context_.store, false);
  } else {
    record_found(query.target, hit.record);
  }
  keep_sources(query.job, context_.store);
  if (const auto read = cache_.input_set(result.workspace_inputs).inputs) {
    keep_files_read(*read, *tree_shown(query.job, *read), query.job.readable_folder, context_.store);
    for (const Digest& text : code_texts(*read)) {
      context_.store.put_copy(context_.store.layout().blob(text), text, Store::Shelf::Sources);
    }
  }
  return true;
}

/// Parallel builds may have told the lineage in another order than they placed their outputs, and a lineage
/// may have been restored or emptied.
void Materializer::confirm_placed(const Query& query, const Result& result) {
  {
    const std::lock_guard lock(mutex_);
    used_.push_back(result.storage_key());
  }
  const std::string& label = query.job.action.label;
  if (context_.history.placed_run(label) == result.run) {
    return;
  }
  // If gc has taken its record, this is all that is still known.
  RunRecord record = begin_record(query.job);
  record.result = result;
  record.status = RunStatus::Done;
  record_found(query.target, context_.store.record_of(result).value_or(record));
  if (!context_.options.is_grid) {
    context_.history.outputs_placed(label, result.run);
  }
}

/// Its files are read only when the union is placed, so here gc is just kept from taking them.
bool Materializer::confirm_share(const Query& query, const RunRecord& record) {
  {
    const FileLock contents = context_.store.layout().lock_contents(FileLock::Mode::Shared);
    if (!context_.store.note_use(record.result) && errno == ENOENT) {
      return false;
    }
  }
  if (!context_.history.previous(query.job.action.label)) {
    record_found(query.target, record);
  }
  return true;
}

/// A target with `each` may have very many files, of which few have changed.
bool Materializer::write_outputs(const Target& target, const Result& result) {
  return (target.each && context_.outputs.update(target.label, result.outputs)) ||
         context_.outputs.place(target.label, result.outputs);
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
  context_.history.outputs_placed(target.label.text(), record.result.run);
  context_.last_results.put(target.label, record.result);
  return true;
}

void Materializer::record_found(const Target& target, const RunRecord& record) {
  RunDetails details{record, {}, nullptr, {}};
  add_scraped_metrics(target, details.record.result, context_.store, context_.workspace);
  details.history = context_.store.get_history(record);
  add_scraped_history(target, details, context_.store, context_.workspace);
  details.host_inputs = cache_.input_set(record.result.host_inputs).inputs;
  details.workspace_inputs = cache_.input_set(record.result.workspace_inputs).inputs;
  add_trees(details, context_.store);

  // The run may be another checkout's, and its log comes along.
  const std::string log = context_.workspace.log_folder() + "/" + record.result.run;
  if (record.result.log && is_name(record.result.run) && !status_of(log).exists()) {
    if (const std::optional<std::string> text = context_.store.get_bytes(record.result.log)) {
      make_folders(context_.workspace.log_folder());
      replace_file(log, *text);
    }
  }
  context_.history.run_found(details);
}

void Materializer::place_run(const Target& target, const Result& result, bool reusable, bool with_files) {
  if (names_share(target.label.name) || context_.options.is_grid) {
    return;
  }
  const FileLock contents = context_.store.layout().lock_contents(FileLock::Mode::Shared);
  if (with_files && !write_outputs(target, result)) {
    throw failure("its outputs were damaged in the store as they were written",
                  "run `mlbuild fsck`, and check the disk");
  }
  context_.last_results.put(target.label,
                            reusable ? result : Result{.outputs = result.outputs, .seconds = result.seconds});
  context_.history.outputs_placed(target.label.text(), result.run);
}

void Materializer::adopt(const Target& target, const Result& result, bool with_files) {
  const std::optional<Result> remembered = context_.last_results.find(target.label);
  if (remembered && remembered->run == result.run &&
      context_.history.placed_run(target.label.text()) == result.run &&
      (!with_files || context_.outputs.altered(target.label, result.outputs).empty())) {
    return;
  }
  for (const MadeOutput& output : result.outputs) {
    if (!context_.shared.supply(result.run, output.content)) {
      throw SupplyFailed("the best trial of " + target.label.text());
    }
  }
  if (context_.options.is_grid) {
    return;
  }
  if (with_files && !context_.outputs.place(target.label, result.outputs)) {
    throw failure("the store has lost the outputs that it is to have",
                  "run `mlbuild clean`, then build again");
  }
  context_.history.outputs_placed(target.label.text(), result.run);
  context_.last_results.put(target.label, result);
}

void Materializer::supply_inputs(const Job& job) {
  for (const UsedInput& file : job.action.files) {
    if (!looks_like_label(file.origin)) {
      if (job.local[&file - job.action.files.data()].is_stored && !file.is_excerpt) {
        context_.data.supply(job.action, file);
      }
    } else if (!context_.shared.supply(file.producer, file.content)) {
      throw_if_interrupted();
      throw SupplyFailed(file.origin_for_display());
    }
  }
}

void Materializer::keep_only(const Label& family, const std::vector<Label>& members, bool has_own_result) {
  context_.outputs.keep_only(members);
  Strings labels = has_own_result ? Strings{family.text()} : Strings();
  std::ranges::transform(members, std::back_inserter(labels), &Label::text);
  context_.history.members_placed(family.text(), labels);
}

void Materializer::note_uses() {
  std::ranges::sort(used_);
  context_.store.note_uses(std::exchange(used_, {}));
}

}  // namespace mlbuild
