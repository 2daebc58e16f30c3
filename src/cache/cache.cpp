#include "cache/cache.h"

#include <fmt/format.h>

#include <unordered_set>

#include "base/path.h"
#include "cache/file_order.h"
#include "cache/lazy_files.h"
#include "os/fs/optional_file.h"
#include "store/unnamed_outputs.h"

namespace mlbuild {
namespace {

/// A record from elsewhere may put files only where the target does.
bool has_declared_outputs(const Result& result, const Target& target) {
  const bool rest_fits = unnamed_outputs(result.outputs).empty() ||
                         (!target.read_patterns.empty() && unnamed_outputs_fit(result.outputs));
  return rest_fits &&
         std::ranges::equal(named_outputs(result.outputs), target.outputs,
                            [](const MadeOutput& made, const Output& declared) {
                              const bool suits =
                                  made.content.is_folder()
                                      ? declared.shape != Output::Shape::File
                                      : made.content.is_file() && declared.shape != Output::Shape::Folder;
                              return made.name == declared.name && made.path == declared.path && suits;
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

/// Every change to the key, and the first few others.
Strings reasons_for(Changes changes, const Job& job) {
  constexpr ptrdiff_t kMostOthers = 20;
  std::unordered_set<std::string_view> given;
  for (const UsedInput& file : job.action.files) {
    given.insert(file.name);
  }
  std::erase_if(changes, [&](const Change& change) {
    const bool is_given_otherwise = change.subject == Change::Subject::Observed &&
                                    change.kind == Change::Kind::Removed && given.contains(change.name);
    return is_given_otherwise || change.kind == Change::Kind::Lost;
  });
  const ptrdiff_t others = std::ranges::count_if(changes, [](const Change& change) {
    return change.subject == Change::Subject::Observed || change.subject == Change::Subject::Host;
  });
  Strings reasons = transformed(changes, &Change::text);
  if (const ptrdiff_t more = others - kMostOthers + 1; more > 1) {
    reasons.resize(reasons.size() - more);
    reasons.push_back(fmt::format("and {} more changes", more));
  }
  return reasons;
}

/// The question behind a read of the kind Host.
struct HostQuestion {
  std::string executor;
  Digest set;
  bool observed = true;

  static auto fields(auto& self) { return std::tie(self.executor, self.set, self.observed); }
};

}  // namespace

Lookup Cache::look_up(const Query& query) {
  Lookup lookup;
  Changes nearest_shared;
  const bool is_quick = query.depth == Query::Depth::Quick;
  if (!query.forced && query.job.action.cache) {
    find_here(query, lookup);
    if (!lookup.hit && !is_quick) {
      find_shared(query, lookup, nearest_shared);
    }
  }
  if (lookup.hit) {
    std::ranges::move(reads_beyond_action(lookup.hit->record.result, query.job),
                      std::back_inserter(lookup.reads));
  } else if (!is_quick) {
    lookup.reasons = explain_miss(query, !lookup.damaged.empty(), nearest_shared);
  }
  return lookup;
}

RecordedReads Cache::reads_beyond_action(const Result& result, const Job& job) {
  const InputSet used = input_set(result.workspace_inputs);
  if (!used.inputs) {
    return {};
  }
  RecordedReads reads = lazy_reads(job, *used.inputs, context_.workspace);
  std::string names;
  for (const ObservedInput& input : *used.inputs) {
    if (input.kind == ObservedInput::Kind::Variable) {
      names += input.name + input.detail + " ";
    }
  }
  // A stored result that names no variable may be changed by any.
  WorkspaceReader(context_.workspace, reads).variables(names.empty() ? "*" : names);
  return reads;
}

InputSet Cache::input_set(const Digest& set) {
  if (!set) {
    return {};
  }
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const ObservedInputs>& known = sets_[set];
  if (!known) {
    const std::optional<std::string> stored = context_.store.get_bytes(set);
    const std::string bytes = stored ? *stored : encode(context_.past.observed_inputs(set));
    if (std::optional<ObservedInputs> inputs = decode<ObservedInputs>(bytes);
        inputs && Digest::of(bytes) == set) {
      known = std::make_shared<const ObservedInputs>(std::move(*inputs));
    }
  }
  return {set, known};
}

Evidence Cache::evidence_of(const Result& result) {
  return {.workspace = input_set(result.workspace_inputs),
          .host = input_set(result.host_inputs),
          .result = &result,
          .file_order = result.file_order};
}

Digest Cache::read_host_again(const RecordedRead& read, const PlatformNamed& platform_named) {
  const HostQuestion question = decode<HostQuestion>(read.subject).value();
  const Result result{.host_inputs = question.set, .observed = question.observed};
  const World world{.host = &platform_named(question.executor)};
  return validator_.validate(evidence_of(result), world).holds() ? Digest() : RecordedRead::kFailed;
}

/// If the result holds, the lookup gets its notes and reads.
Cache::Verdict Cache::examine(const Result& result, const Query& query, Lookup& lookup) {
  // First, so that a later change of a time contradicts the read.
  RecordedReads reads;
  if (result.file_order) {
    reads.push_back(read_own_times(query.job, input_set(result.workspace_inputs).inputs.get()));
  }
  Validity validity =
      validator_.validate(evidence_of(result), {&query.job, &query.platform}, Detail::AnyChange);
  if (!validity.holds()) {
    return validity.changes[0].kind == Change::Kind::Lost ? Verdict::Damaged : Verdict::Stale;
  }
  lookup.notes = std::move(validity.harmless);
  if (!result.accepted_from.empty()) {
    lookup.notes.emplace(lookup.notes.begin(), "with edits that were accepted");
  }
  const HostQuestion question{query.platform.settings().name, result.host_inputs, result.observed};
  reads.push_back({RecordedRead::Kind::Host, encode(question), {}});
  lookup.reads = std::move(reads);
  const bool lacks_log =
      !query.target.scrape.empty() && !context_.store.get_log(result, context_.workspace.log_folder());
  return lacks_log || contains(query.rejected, result.run) ? Verdict::Damaged : Verdict::Holds;
}

/// Whether each file is in the store or in mlbuild-out. Their bytes are checked when they are copied.
bool Cache::has_files(const Result& result, const Label& label) {
  const auto is_stored = [&](const Content& content) {
    return status_if_present(context_.store.layout().blob(content.digest)).exists();
  };
  return std::ranges::all_of(result.outputs, [&](const MadeOutput& output) {
    const std::string spare = context_.outputs.path_of(label, output.path);
    const std::shared_ptr<const Tree> tree =
        output.content.is_folder() ? context_.store.get_tree(output.content.digest) : nullptr;
    if (!tree) {
      return is_stored(output.content) || context_.outputs.altered(label, {output}).empty();
    }
    return std::ranges::all_of(*tree, [&](const TreeEntry& entry) {
      return !entry.content.is_file() || is_stored(entry.content) ||
             link_status_of(join_path(spare, entry.path)).exists();
    });
  });
}

void Cache::find_here(const Query& query, Lookup& lookup) {
  const Label& label = query.target.label;
  std::optional<Result> last = context_.last_results.find(label);
  Strings altered;
  const bool last_holds = last && last->key == query.job.key && !context_.store.was_replaced(last->run) &&
                          examine(*last, query, lookup) == Verdict::Holds;
  if (last_holds) {
    altered = context_.outputs.altered(label, last->outputs);
    if (altered.empty()) {
      lookup.hit = Hit{Hit::Place::Outputs, {.result = std::move(*last)}, {}};
      return;
    }
  }
  for (const Granularity granularity : {Granularity::Bytes, Granularity::Functions}) {
    for (RunRecord& record : index_.candidates(query.job, granularity, last_holds ? &*last : nullptr)) {
      const Verdict verdict = examine(record.result, query, lookup);
      if (verdict == Verdict::Holds && has_files(record.result, label)) {
        const bool is_accepted = !record.result.accepted_from.empty();
        lookup.hit = Hit{Hit::Place::Store, std::move(record), altered};
        // An accepted result gives way to one that was really made.
        if (!is_accepted) {
          return;
        }
      } else if (verdict != Verdict::Stale) {
        lookup.damaged.push_back(std::move(record));
      }
    }
  }
}

void Cache::find_shared(const Query& query, Lookup& lookup, Changes& nearest) {
  const Job& job = query.job;
  const auto take = [&](const RunRecord& record) {
    const Result& result = record.result;
    const bool asks_for_files = query.needs_files && query.depth == Query::Depth::DryRun;
    // A run whose local files were rejected may be sound here, so the query is asked anew.
    if (has_declared_outputs(result, query.target) && result.accepted_from.empty() &&
        !context_.store.was_replaced(result.run) &&
        examine(result, {query.target, job, query.platform}, lookup) == Verdict::Holds &&
        (!asks_for_files || context_.shared.has_files(result.run))) {
      lookup.hit = Hit{Hit::Place::SharedCache, with_own_params(record, job), {}};
      return true;
    }
    // The host is asked only if the workspace is the same, as that may take a cluster's job.
    Changes changes = validator_.validate({.workspace = input_set(result.workspace_inputs)}, {&job}).changes;
    if (changes.empty()) {
      changes = validator_.validate({.host = input_set(result.host_inputs)}, {&job, &query.platform}).changes;
    }
    if (!changes.empty() && (nearest.empty() || changes.size() < nearest.size())) {
      nearest = std::move(changes);
    }
    return false;
  };
  context_.shared.find(job.manifest, take,
                       job.action.readable
                           ? std::bind_front(&ResultIndex::strong_keys, &index_, std::cref(job))
                           : SharedCache::StrongKeys());
}

Strings Cache::explain_miss(const Query& query, bool damaged, const Changes& nearest_shared) {
  const Job& job = query.job;
  const std::optional<PastRuns::Previous> previous = context_.past.previous(job.action.label);

  // The job is compared with the target's last result or, in a new checkout, with the store's latest.
  std::optional<Result> last = context_.last_results.find(query.target.label);
  if (!last || !last->key.digest) {
    const std::optional<RunRecord> latest = latest_record(job.key, context_.store);
    last = latest ? std::optional(latest->result) : std::nullopt;
  }
  Evidence evidence = last ? evidence_of(*last) : Evidence();
  evidence.manifest = previous ? &previous->manifest : nullptr;
  const bool has_same_key = last && last->key == job.key;
  // A job, or a rented machine, is too high a price for one more reason.
  if (!has_same_key && !query.platform.is_local()) {
    evidence.host = {};
  }
  Strings reasons = reasons_for(validator_.validate(evidence, {&job, &query.platform}).changes, job);
  for (const std::string& reason : has_same_key ? Strings() : reasons_for(nearest_shared, job)) {
    reasons.push_back("against the shared cache's result: " + reason);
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
