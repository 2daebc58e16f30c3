#include "engine/cache.h"

#include <fmt/format.h>

#include "engine/reasons.h"

namespace mlbuild {
namespace {

constexpr size_t kMostHostReasons = 20;

}  // namespace

bool Cache::holds(const Result& result) {
  // A guess at what a step used is not good enough where it can be watched.
  return context_.host.judge(result.host_inputs).holds() &&
         (result.observed || !context_.executor.abilities().observes);
}

bool Cache::can_serve(const Result& result, const Target& target) {
  return holds(result) && (target.scrape.empty() || !result.log || context_.store.get_bytes(result.log));
}

std::optional<Hit> Cache::find(const Action& action, bool holds_lock, bool& damaged) {
  const Target& target = *action.target;
  std::optional<Result> remembered = context_.memory.find(target.label);
  Strings altered;
  if (remembered && remembered->key == action.key && !context_.store.was_replaced(remembered->run) &&
      can_serve(*remembered, target)) {
    altered = context_.outputs.altered(target.label, remembered->outputs);
    if (altered.empty()) {
      const std::lock_guard lock(mutex_);
      used_.push_back(action.key);
      return Hit{std::move(*remembered), {}};
    }
  }
  if (!status_of(context_.store.layout().results(action.key)).exists()) {
    return std::nullopt;
  }

  const FileLock contents = context_.store.layout().lock_contents(FileLock::Mode::Shared);
  for (RunRecord& record : context_.store.results(action.key)) {
    const bool known = context_.host.judge(record.result.host_inputs).known;
    if (known && !holds(record.result)) {
      continue;
    }
    if (can_serve(record.result, target) && place(target, record)) {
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

bool Cache::place(const Target& target, const RunRecord& record) {
  if (context_.options.dry_run) {
    return std::ranges::all_of(record.result.outputs, [&](const MadeOutput& output) {
      return status_of(context_.store.layout().blob(output.content.digest)).exists();
    });
  }
  if (!context_.outputs.place(target.label, record.result.outputs)) {
    return false;
  }
  context_.history.run_found(details_of(record));
  context_.history.outputs_placed(target.label.text(), record.result.run);
  context_.memory.put(target.label, record.result);
  return true;
}

void Cache::adopt(const Target& target, const Result& result) {
  const std::optional<Result> remembered = context_.memory.find(target.label);
  if (context_.options.dry_run || (remembered && remembered->run == result.run &&
                                   context_.outputs.altered(target.label, result.outputs).empty())) {
    return;
  }
  if (!context_.outputs.place(target.label, result.outputs)) {
    throw failure("the store has lost the outputs that it is to have",
                  "run `mlbuild clean`, then build again");
  }
  context_.history.outputs_placed(target.label.text(), result.run);
  context_.memory.put(target.label, result);
}

RunDetails Cache::details_of(const RunRecord& record) {
  Store& store = context_.store;
  RunDetails details{record, {}, nullptr, {}};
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
    Strings host = context_.host.judge(last->host_inputs).differences;
    if (host.size() > kMostHostReasons) {
      host[kMostHostReasons - 1] =
          fmt::format("and {} more changes on the host", host.size() - kMostHostReasons + 1);
      host.resize(kMostHostReasons);
    }
    reasons.insert(reasons.end(), host.begin(), host.end());
    if (!last->observed && context_.executor.abilities().observes) {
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
  context_.store.note_uses(std::move(used_));
}

}  // namespace mlbuild
