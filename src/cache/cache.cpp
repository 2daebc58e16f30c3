#include "cache/cache.h"

#include <fmt/format.h>

#include "base/path.h"
#include "cache/reasons.h"
#include "metrics/logger_files.h"
#include "os/fs/optional_file.h"
#include "store/run_log.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

constexpr size_t kMostHostReasons = 20;

/// Whether the step may have written a folder output in its working folder, where it was not looked for.
bool may_lack_files(const Result& result) {
  return !result.searched_working_folder && std::ranges::any_of(result.outputs, [](const MadeOutput& output) {
    return output.content.is_folder() && output.content.size == 0;
  });
}

/// Whether a metric may be that of the last fold alone, as far as the outputs show.
bool has_merged_folds(const Result& result, Store& store) {
  if (result.keeps_folds_apart || result.metrics.empty()) {
    return false;
  }
  Tree files;
  for (const MadeOutput& output : result.outputs) {
    if (!output.content.is_folder()) {
      files.push_back({.path = output.path, .content = output.content});
    } else if (const std::shared_ptr<const Tree> tree = store.get_tree(output.content.digest)) {
      for (const TreeEntry& entry : *tree) {
        files.emplace_back(entry).path = join_path(output.path, entry.path);
      }
    }
  }
  return has_folds(files,
                   [&](const TreeEntry& file) { return store.get_bytes(file.content.digest).value_or(""); });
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

/// Where the step writes it, from the root. It may hold wildcards.
std::string place_of(const Output& output, const Action& action) {
  return normal_path(join_path(action.package, output.from.empty() ? output.path : output.from));
}

bool hides_on_purpose(const Target& target, const std::string& path) {
  return std::ranges::any_of(target.read_patterns, [&](const SourcePattern& pattern) {
    return pattern.excludes && glob_reach(pattern.path, path) == GlobReach::Whole;
  });
}

/// A shared record lacks the params of private files. Its key is the job's, so they are the job's too.
RunRecord with_own_params(RunRecord record, const Job& job) {
  if (const Manifest manifest = job.recorded_manifest();
      record.action && record.manifest != manifest.text()) {
    Action action = *record.action;
    action.params = job.recorded_action().params;
    record.action = std::make_shared<const Action>(std::move(action));
    record.manifest = manifest.text();
  }
  return record;
}

/// The files that the step looked for in vain through `may_read`.
Strings missed_files(const ObservedInputs& inputs, const Action& action) {
  Strings paths;
  for (const ObservedInput& input : inputs) {
    const auto is_output = [&](const Output& output) {
      return glob_reach(place_of(output, action), input.name) == GlobReach::Whole;
    };
    const auto is_input = [&](const ActionInput& given) {
      return !given.at.empty() && is_within(input.name, given.at);
    };
    const auto is_source = [&](const UsedInput& file) {
      return file.is_source() && is_within(input.name, file.name);
    };
    const bool missed = !input.state && (input.kind == ObservedInput::Kind::File ||
                                         input.kind == ObservedInput::Kind::Presence);
    if (missed && std::ranges::none_of(action.inputs, is_input) &&
        std::ranges::none_of(action.files, is_source) && std::ranges::none_of(action.outputs, is_output) &&
        std::ranges::none_of(split(input.name, '/'), is_never_a_source)) {
      paths.push_back(input.name);
    }
  }
  return paths;
}

/// Names one of those that the workspace has, though `may_read` does not.
Strings hidden_files(const Strings& missed, const Job& job) {
  for (const std::string& path : missed) {
    if (status_of(join_path(job.readable_folder, path)).is_file()) {
      return {fmt::format("it looked for {}, which it is not shown; if it should be, add {} to its may_read",
                          printable(path), quote(relative_path(path, job.action.package)))};
    }
  }
  return {};
}

}  // namespace

Lookup Cache::look_up(const Query& query) {
  Lookup lookup;
  Strings nearest_shared;
  const bool is_quick = query.depth == Query::Depth::Quick;
  if (!query.forced && query.job.action.cache) {
    lookup.hit = find_here(query, lookup.damaged);
    if (!lookup.hit && !is_quick) {
      lookup.hit = find_shared(query, nearest_shared);
    }
  }
  if (lookup.hit) {
    annotate_hit(query, lookup);
  } else if (!is_quick) {
    lookup.reasons = explain_miss(query, !lookup.damaged.empty(), nearest_shared);
  }
  return lookup;
}

void Cache::annotate_hit(const Query& query, Lookup& lookup) {
  const Result& result = lookup.hit->record.result;
  if (!result.accepted_from.empty()) {
    lookup.notes.emplace_back("with edits that were accepted");
  }
  const std::shared_ptr<const ObservedInputs> inputs = result.workspace_inputs && query.job.action.readable
                                                           ? observed_inputs(result.workspace_inputs)
                                                           : nullptr;
  if (inputs) {
    std::ranges::move(analyzer_.analyze(*inputs, query.job).harmless, std::back_inserter(lookup.notes));
    lookup.warnings = unseen_data(result, query.target, query.job);
    if (lookup.warnings.empty()) {
      lookup.missed = missed_files(*inputs, query.job.action);
      std::erase_if(lookup.missed,
                    [&](const std::string& path) { return hides_on_purpose(query.target, path); });
      lookup.warnings = hidden_files(lookup.missed, query.job);
    }
  }
}

Strings Cache::unseen_data(const Result& result, const Target& target, const Job& job) {
  const Action& action = job.action;
  const std::shared_ptr<const ObservedInputs> inputs =
      result.workspace_inputs && action.readable ? observed_inputs(result.workspace_inputs) : nullptr;
  Strings warnings;
  for (const TrackedPath& tracked : inputs ? workspace_.tracked() : std::span<const TrackedPath>()) {
    const auto is_given = [&](const UsedInput& file) {
      return is_within(file.origin, tracked.path) || is_within(tracked.path, file.origin);
    };
    const auto would_see_it = [&](const ObservedInput& input) {
      return is_within(input.name, tracked.path) ||
             (is_within(tracked.path, input.name) && input.kind != ObservedInput::Kind::Module &&
              (!input.state || input.kind == ObservedInput::Kind::Listing ||
               input.kind == ObservedInput::Kind::Tree));
    };
    const auto makes_it = [&](const Output& output) {
      return is_within(place_of(output, action), tracked.path);
    };
    if (find_entry(*action.readable, tracked.path) != nullptr ||
        std::ranges::any_of(action.files, is_given) || hides_on_purpose(target, tracked.path) ||
        std::ranges::any_of(action.outputs, makes_it) || std::ranges::none_of(*inputs, would_see_it)) {
      continue;
    }
    const std::string path = relative_path(tracked.path, action.package);
    const std::string problem =
        fmt::format("it looked where the tracked path {} lies, which it is not shown", quote(path));
    const std::string hint = fmt::format(
        "to show it, add inputs.data = {{ from = {0}, at = {0} }}; to hide it, add {1} to may_read",
        quote(path), quote("!" + path));
    // Many tools list the folder that they start in, and scripts look for the folder that they write to.
    const auto seeks_it = [&](const ObservedInput& input) {
      const auto is_below = [&](const Output& output) {
        return is_within(place_of(output, action), input.name);
      };
      return would_see_it(input) && !is_within(action.package, input.name) &&
             std::ranges::none_of(action.outputs, is_below);
    };
    if (std::ranges::any_of(*inputs, seeks_it)) {
      throw failure(problem, hint);
    }
    warnings.push_back(problem + "; " + hint);
  }
  return warnings;
}

std::optional<RunRecord> Cache::last_record(const Label& label) {
  const std::optional<Result> last = last_results_.find(label);
  for (RunRecord& record : last ? store_.results(last->key) : std::vector<RunRecord>()) {
    if (record.result.run == last->run) {
      return std::move(record);
    }
  }
  return std::nullopt;
}

std::shared_ptr<const ObservedInputs> Cache::observed_inputs(const Digest& set) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const ObservedInputs>& known = sets_[set];
  if (!known) {
    const std::optional<std::string> stored = store_.get_bytes(set);
    const std::string bytes = stored ? *stored : encode(past_.observed_inputs(set));
    if (std::optional<ObservedInputs> inputs = decode<ObservedInputs>(bytes);
        inputs && Digest::of(bytes) == set) {
      known = std::make_shared<const ObservedInputs>(std::move(*inputs));
    }
  }
  return known;
}

std::optional<Strings> Cache::host_differences(const Digest& set, Executor& executor) {
  if (!set) {
    return Strings();
  }
  const std::shared_ptr<const ObservedInputs> inputs = observed_inputs(set);
  return inputs ? std::optional(executor.host_differences(set, *inputs)) : std::nullopt;
}

std::optional<Strings> Cache::differences(const Result& result, const Query& query,
                                          PythonEditAnalyzer::Detail detail) {
  if (result.workspace_inputs && query.job.action.readable) {
    const std::shared_ptr<const ObservedInputs> inputs = observed_inputs(result.workspace_inputs);
    if (!inputs) {
      return std::nullopt;
    }
    if (Strings edits = analyzer_.analyze(*inputs, query.job, detail).differences; !edits.empty()) {
      return edits;
    }
  }
  return host_differences(result.host_inputs, query.executor);
}

Cache::Verdict Cache::validate(const Result& result, const Query& query) {
  if (may_lack_files(result) || has_merged_folds(result, store_) ||
      (query.job.exact && !result.accepted_from.empty())) {
    return Verdict::Stale;
  }
  const std::optional<Strings> differences =
      this->differences(result, query, PythonEditAnalyzer::Detail::AnyDifference);
  // A guess at what a step used is not good enough where it can be watched.
  if ((differences && !differences->empty()) || (!result.observed && query.executor.supports_tracing())) {
    return Verdict::Stale;
  }
  const bool lacks_log = !query.target.scrape.empty() && !log_of(result, store_, workspace_.log_folder());
  return !differences || lacks_log || contains(query.rejected, result.run) ? Verdict::Damaged
                                                                           : Verdict::Holds;
}

/// Whether each file is in the store or in mlbuild-out. Their bytes are checked when they are copied.
bool Cache::has_files(const Result& result, const Label& label) {
  const auto is_there = [&](const Content& content, const std::string& spare) {
    return status_if_present(store_.layout().blob(content.digest)).exists() || link_status_of(spare).exists();
  };
  return std::ranges::all_of(result.outputs, [&](const MadeOutput& output) {
    const std::string spare = outputs_.path_of(label, output.path);
    const std::shared_ptr<const Tree> tree =
        output.content.is_folder() ? store_.get_tree(output.content.digest) : nullptr;
    if (!tree) {
      return status_if_present(store_.layout().blob(output.content.digest)).exists() ||
             outputs_.altered(label, {output}).empty();
    }
    return std::ranges::all_of(*tree, [&](const TreeEntry& entry) {
      return !entry.content.is_file() || is_there(entry.content, join_path(spare, entry.path));
    });
  });
}

std::optional<Hit> Cache::find_here(const Query& query, std::vector<RunRecord>& damaged) {
  const Label& label = query.target.label;
  std::optional<Result> remembered = last_results_.find(label);
  Strings altered;
  if (remembered && remembered->key == query.job.key && !store_.was_replaced(remembered->run) &&
      validate(*remembered, query) == Verdict::Holds) {
    altered = outputs_.altered(label, remembered->outputs);
    if (altered.empty()) {
      return Hit{Hit::Place::Outputs, {.result = std::move(*remembered)}, {}};
    }
  }
  for (RunRecord& record : store_.results(query.job.key)) {
    const Verdict verdict = validate(record.result, query);
    if (verdict == Verdict::Holds && has_files(record.result, label)) {
      return Hit{Hit::Place::Store, std::move(record), std::move(altered)};
    }
    if (verdict != Verdict::Stale) {
      damaged.push_back(std::move(record));
    }
  }
  return std::nullopt;
}

std::optional<Hit> Cache::find_shared(const Query& query, Strings& nearest) {
  std::optional<Hit> hit;
  shared_.find(query.job.manifest, [&](const RunRecord& record) {
    const Result& result = record.result;
    const bool asks_for_files = query.needs_files && query.depth == Query::Depth::DryRun;
    if (has_declared_outputs(result, query.target) && result.accepted_from.empty() &&
        !store_.was_replaced(result.run) &&
        validate(result, {query.target, query.job, query.executor}) == Verdict::Holds &&
        (!asks_for_files || shared_.has_files(result.run))) {
      hit = Hit{Hit::Place::SharedCache, with_own_params(record, query.job), {}};
    }
    if (Strings found = hit ? Strings() : differences(result, query).value_or(Strings());
        !found.empty() && (nearest.empty() || found.size() < nearest.size())) {
      nearest = std::move(found);
    }
    return hit.has_value();
  });
  return hit;
}

Strings Cache::explain_miss(const Query& query, bool damaged, const Strings& nearest_shared) {
  const Job& job = query.job;
  const std::optional<PastRuns::Previous> previous = past_.previous(job.action.label);
  Strings reasons = previous ? manifest_differences(previous->manifest, job, store_) : Strings();

  // The host is compared with the target's last result or, in a new checkout, with the one that the store
  // has.
  std::optional<Result> last = last_results_.find(query.target.label);
  if (!last || !last->key.digest) {
    const std::vector<RunRecord> stored = store_.results(job.key);
    last = stored.empty() ? std::nullopt : std::optional(stored[0].result);
  }
  if (last) {
    // A job, or a rented machine, is too high a price for one more reason.
    if (last->key != job.key && query.executor.settings().kind != ExecutorSettings::Kind::Local) {
      last->host_inputs = {};
    }
    Strings host = differences(*last, query).value_or(Strings());
    for (std::string& change : last->workspace_inputs
                                   ? host_differences(last->host_inputs, query.executor).value_or(Strings())
                                   : Strings()) {
      if (!contains(host, change)) {
        host.push_back(std::move(change));
      }
    }
    if (host.size() > kMostHostReasons) {
      host[kMostHostReasons - 1] = fmt::format("and {} more changes", host.size() - kMostHostReasons + 1);
      host.resize(kMostHostReasons);
    }
    for (const UsedInput& file : job.action.files) {
      std::erase(host, printable(file.name) + " is gone");  // It is now given in another way.
    }
    reasons.insert(reasons.end(), host.begin(), host.end());
    if (job.exact && !last->accepted_from.empty()) {
      reasons.emplace_back("--exact ignores accepted edits");
    }
    if (may_lack_files(*last)) {
      reasons.emplace_back(
          "its result has an empty folder, from when outputs were not taken from the working folder");
    }
    if (has_merged_folds(*last, store_)) {
      reasons.emplace_back("its result is from when the metrics of several folds were merged");
    }
    if (!last->observed && query.executor.supports_tracing()) {
      reasons.emplace_back("its result was made where what it used could not be watched");
    }
  }
  for (size_t i = 0; i < std::min(nearest_shared.size(), kMostHostReasons) && !(last && last->key == job.key);
       ++i) {
    reasons.push_back("against the shared cache's result: " + nearest_shared[i]);
  }
  if (damaged) {
    reasons.emplace_back("its stored result is damaged or incomplete");
  }
  if (query.forced || !job.action.cache) {
    reasons.emplace_back(query.forced ? "forced with --force" : "cache = false");
  }
  if (reasons.empty()) {
    reasons.emplace_back(!previous          ? "never built"
                         : previous->failed ? "its last run did not succeed"
                                            : "the store has no result for it");
  }
  return reasons;
}

}  // namespace mlbuild
