#include "engine/cache.h"

#include <fmt/format.h>

#include "engine/describer.h"
#include "engine/outputs.h"
#include "engine/reasons.h"
#include "os/optional_file.h"
#include "worker/staging.h"

namespace mlbuild {
namespace {

constexpr size_t kMostHostReasons = 20;

/// Whether the step may have written a folder output in its working folder, where it was not looked for.
bool may_lack_files(const Result& result) {
  return !result.searched_working_folder && std::ranges::any_of(result.outputs, [](const MadeOutput& output) {
    return output.content.is_folder() && output.content.size == 0;
  });
}

/// A record from elsewhere may put files only where the target does.
bool has_declared_outputs(const Result& result, const Target& target) {
  return std::ranges::equal(
      result.outputs, target.outputs, [](const MadeOutput& made, const Output& declared) {
        const bool suits = made.content.is_folder()
                               ? declared.shape != Output::Shape::File
                               : made.content.is_file() && declared.shape != Output::Shape::Folder;
        return made.name == declared.name && made.path == declared.path && suits;
      });
}

}  // namespace

Host::Verdict Cache::judge(const Result& result, const Action& action) {
  return action.executor != nullptr ? action.executor->judge(result.host_inputs)
                                    : context_.host.judge(result.host_inputs);
}

bool Cache::is_watched(const Action& action) {
  return action.executor != nullptr ? !action.executor->is_unwatched()
                                    : context_.executor.abilities().observes;
}

bool Cache::holds(const Result& result, const Action& action) {
  // A guess at what a step used is not good enough where it can be watched.
  return !may_lack_files(result) && judge(result, action).holds() && (result.observed || !is_watched(action));
}

bool Cache::can_serve(const Result& result, const Action& action) {
  const Target& target = *action.target;
  return holds(result, action) &&
         (target.scrape.empty() || !result.log || context_.store.get_bytes(result.log));
}

/// Parallel builds may have told the lineage in another order than they placed their outputs, and a lineage
/// may have been restored or emptied.
void Cache::confirm_placed(const Action& action, const Result& result) {
  const std::string label = action.target->label.text();
  if (context_.options.dry_run || context_.history.placed_run(label) == result.run) {
    return;
  }
  // If gc has taken its record, this is all that is still known.
  RunRecord record{.result = result,
                   .label = label,
                   .manifest = action.manifest.text(),
                   .status = "done",
                   .inputs = used_inputs(action)};
  for (RunRecord& stored : context_.store.results(action.key)) {
    if (stored.result.run == result.run) {
      record = std::move(stored);
    }
  }
  context_.history.run_found(details_of(*action.target, record));
  context_.history.outputs_placed(label, result.run);
}

std::optional<Hit> Cache::find(const Action& action, bool holds_lock, bool& damaged) {
  const Target& target = *action.target;
  std::optional<Result> remembered = context_.memory.find(target.label);
  Strings altered;
  if (remembered && remembered->key == action.key && !context_.store.was_replaced(remembered->run) &&
      can_serve(*remembered, action)) {
    altered = context_.outputs.altered(target.label, remembered->outputs);
    if (altered.empty()) {
      confirm_placed(action, *remembered);
      const std::lock_guard lock(mutex_);
      used_.push_back(action.key);
      return Hit{std::move(*remembered), {}};
    }
  }
  if (!status_if_present(context_.store.layout().results(action.key)).exists()) {
    return std::nullopt;
  }

  const FileLock contents = context_.store.layout().lock_contents(FileLock::Mode::Shared);
  for (RunRecord& record : context_.store.results(action.key)) {
    if (judge(record.result, action).known && !holds(record.result, action)) {
      continue;
    }
    if (can_serve(record.result, action) && place(target, record)) {
      Hit hit{std::move(record.result), {}};
      for (const std::string& path : altered) {
        hit.notes.push_back(fmt::format("{} {}, which was changed or removed in mlbuild-out",
                                        context_.options.dry_run ? "would restore" : "restored",
                                        printable(path)));
      }
      return hit;
    }
    damaged = true;
    if (holds_lock) {
      context_.store.discard(record);
    }
  }
  return std::nullopt;
}

std::optional<Hit> Cache::find_shared(const Action& action) {
  const Target& target = *action.target;
  const bool is_wanted = context_.requested.contains(&target) ||
                         link_status_of(context_.outputs.path_of(target.label, "")).exists();
  std::optional<Hit> hit;
  const bool found = context_.shared.find(action.manifest, [&](const RunRecord& record) {
    const Result& result = record.result;
    if (!has_declared_outputs(result, target) || context_.store.was_replaced(result.run) ||
        !holds(result, action)) {
      return false;
    }
    if (!context_.options.dry_run && is_wanted) {
      const auto supply = [&](const MadeOutput& output) {
        return context_.shared.supply(result.run, output.content);
      };
      if (!std::ranges::all_of(result.outputs, supply)) {
        return false;
      }
      const FileLock contents = context_.store.layout().lock_contents(FileLock::Mode::Shared);
      if (!place(target, record)) {
        return false;
      }
      context_.store.put_result(record, false);
    } else if (!context_.options.dry_run) {
      context_.history.run_found(details_of(target, record));
    }
    hit = Hit{result, {"from the shared cache"}, is_wanted};
    return !context_.options.dry_run || !is_wanted || context_.shared.has_files(result.run);
  });
  if (!found) {
    return std::nullopt;
  }
  if (!context_.options.dry_run) {
    keep_sources(action, context_.store);
  }
  return hit;
}

bool Cache::place(const Target& target, const RunRecord& record) {
  if (context_.options.dry_run) {
    return std::ranges::all_of(record.result.outputs, [&](const MadeOutput& output) {
      return status_of(context_.store.layout().blob(output.content.digest)).exists();
    });
  }
  if (!context_.outputs.place(target.label, record.result.outputs)) {
    return false;
  }
  context_.history.run_found(details_of(target, record));
  context_.history.outputs_placed(target.label.text(), record.result.run);
  context_.memory.put(target.label, record.result);
  return true;
}

void Cache::adopt(const Target& target, const Result& result) {
  const std::optional<Result> remembered = context_.memory.find(target.label);
  if (context_.options.dry_run || (remembered && remembered->run == result.run &&
                                   context_.history.placed_run(target.label.text()) == result.run &&
                                   context_.outputs.altered(target.label, result.outputs).empty())) {
    return;
  }
  for (const MadeOutput& output : result.outputs) {
    if (!context_.shared.supply(result.run, output.content)) {
      throw SupplyFailed("the best trial of " + target.label.text());
    }
  }
  if (!context_.outputs.place(target.label, result.outputs)) {
    throw failure("the store has lost the outputs that it is to have",
                  "run `mlbuild clean`, then build again");
  }
  context_.history.outputs_placed(target.label.text(), result.run);
  context_.memory.put(target.label, result);
}

RunDetails Cache::details_of(const Target& target, const RunRecord& record) {
  Store& store = context_.store;
  RunDetails details{record, {}, nullptr, {}};
  add_scraped_metrics(target, details.record.result, store);
  if (record.history) {
    details.history = decode<Metrics>(store.get_bytes(record.history).value_or("")).value_or(Metrics());
  }
  if (record.result.host_inputs) {
    details.host_inputs = context_.host.load(record.result.host_inputs);
  }
  const auto add_tree = [&](const Content& content) {
    if (std::shared_ptr<const Tree> tree = content.is_folder() ? store.get_tree(content.digest) : nullptr) {
      details.trees.emplace_back(content.digest, std::move(tree));
    }
  };
  for (const MadeOutput& output : record.result.outputs) {
    add_tree(output.content);
  }
  for (const UsedInput& input : record.inputs) {
    add_tree(input.content);
  }

  // The run may be another checkout's, and its log comes along.
  const std::string log = context_.places.logs + "/" + record.result.run;
  if (record.result.log && is_name(record.result.run) && !status_of(log).exists()) {
    if (const std::optional<std::string> text = store.get_bytes(record.result.log)) {
      make_folders(context_.places.logs);
      replace_file(log, *text);
    }
  }
  return details;
}

Strings Cache::explain_miss(const Action& action, bool damaged, bool needs_cause) {
  const Target& target = *action.target;
  const std::optional<BuildHistory::Previous> previous = context_.history.previous(target.label.text());
  Strings reasons = previous ? manifest_differences(previous->manifest, action, context_.store) : Strings();

  // The host is compared with the target's last result or, in a new checkout, with the one that the store
  // has.
  std::optional<Result> last = context_.memory.find(target.label);
  if (!last || !last->key.digest) {
    const std::vector<RunRecord> stored = context_.store.results(action.key);
    last = stored.empty() ? std::nullopt : std::optional(stored[0].result);
  }
  if (last) {
    Strings host = judge(*last, action).differences;
    if (host.size() > kMostHostReasons) {
      host[kMostHostReasons - 1] =
          fmt::format("and {} more changes on the host", host.size() - kMostHostReasons + 1);
      host.resize(kMostHostReasons);
    }
    reasons.insert(reasons.end(), host.begin(), host.end());
    if (may_lack_files(*last)) {
      reasons.emplace_back(
          "its result has an empty folder, from when outputs were not taken from the working folder");
    }
    if (!last->observed && is_watched(action)) {
      reasons.emplace_back("its result was made where what it used could not be watched");
    }
  }
  if (damaged) {
    reasons.emplace_back("its stored result is damaged or incomplete");
  }
  if (reasons.empty() && needs_cause) {
    reasons.emplace_back(!previous          ? "never built"
                         : previous->failed ? "its last run did not succeed"
                                            : "the store has no result for it");
  }
  return reasons;
}

void Cache::note_uses() {
  std::ranges::sort(used_);
  context_.store.note_uses(used_);
}

}  // namespace mlbuild
