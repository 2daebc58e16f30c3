#include "engine/checkpoint.h"

#include <fmt/format.h>

#include <map>

#include "base/path.h"
#include "base/units.h"
#include "engine/describer.h"
#include "worker/metrics.h"

namespace mlbuild {
namespace {

void merge(ObservedInputs& into, const ObservedInputs& more) {
  into.insert(into.end(), more.begin(), more.end());
  std::ranges::sort(into);
  into.erase(std::unique(into.begin(), into.end()), into.end());
}

/// The values that belong to steps go on into the next run's history. Final ones are for it to report.
void carry_history(Metrics history, const std::string& path) {
  std::erase_if(history, [](const Metric& metric) { return metric.step == Metric::kNoStep; });
  replace_file(path, metric_lines(history));
}

}  // namespace

Checkpoint::Checkpoint(BuildContext& context, Cache& cache, const Action& action, const std::string& run,
                       Start start)
    : context_(context),
      action_(action),
      folder_(start == Start::Temporary ? context.store.scratch_path()
                                        : context.store.layout().checkpoint(action.key)) {
  const FileLock contents = context_.store.layout().lock_contents(FileLock::Mode::Shared);
  if (start != Start::Resume || !resume_unfinished()) {
    if (start == Start::Empty && !list_folder(data_folder()).empty()) {
      notes_.emplace_back("dropped the checkpoint of an unfinished run, as this one must start anew");
    }
    remove();
    make_folders(files().folder);
    if (start != Start::Resume || action.target->grows.empty() || !seed_from_finished(cache)) {
      make_folders(data_folder());
    }
  }
  origin_.runs.push_back(run);
  origin_.open = true;
  origin_.started_ms = unix_milliseconds();
  origin_.search_path = context_.host.view().search_path();
  origin_.guessed = *context_.host.usage(*action.target, "", false, 0).inputs;
  write_origin();
}

CheckpointFiles Checkpoint::files() const {
  return {join_path(folder_, "kept"), join_path(folder_, "trace")};
}

std::string Checkpoint::data_folder() const {
  return join_path(files().folder, "checkpoint");
}

Strings Checkpoint::earlier_runs() const {
  return {origin_.runs.begin(), origin_.runs.end() - 1};
}

void Checkpoint::write_origin() const {
  replace_file(join_path(folder_, "origin"), seal(origin_));
}

std::string Checkpoint::close_killed_attempt(const std::string& folder, Origin& origin) const {
  const std::string trace = try_read_file(join_path(folder, "trace")).value_or("");
  if (trace.empty()) {
    merge(origin.used, origin.guessed);
    origin.observed = origin.observed && context_.executor.abilities().observes;
    return {};
  }
  // Under another PATH, the trace cannot tell whether the same programs would be found.
  if (origin.search_path != context_.host.view().search_path()) {
    return "PATH is not the same";
  }
  const Host::Usage usage =
      context_.host.usage(*action_.target, trace, true, origin.started_ms, Sameness::Content);
  merge(origin.used, *usage.inputs);
  return usage.changed.empty() ? "" : fmt::format("host file {} changed", printable(usage.changed));
}

std::string Checkpoint::mismatch(const std::string& folder, Origin& origin) const {
  std::string cause = origin.open ? close_killed_attempt(folder, origin) : "";
  HostState state(context_.host.view(), context_.digests);
  for (auto input = origin.used.begin(); cause.empty() && input != origin.used.end(); ++input) {
    cause = state.difference(*input);
  }
  return cause;
}

/// A checkpoint that does not suit this host may hold days of work for the right one, such as the venv that
/// was not activated. So it is set aside, under its key and a suffix, and tried again by later attempts.
bool Checkpoint::resume_unfinished() {
  std::optional<Origin> origin;
  const std::string area(parent_path(folder_));
  for (const FolderEntry& entry : list_folder(area)) {
    const std::string folder = join_path(area, entry.name);
    if (!folder.starts_with(folder_) || list_folder(join_path(folder, "kept/checkpoint")).empty()) {
      continue;
    }
    origin = unseal<Origin>(try_read_file(join_path(folder, "origin")).value_or(""));
    const bool is_sound = origin && origin->spoiled.empty();
    const std::string cause = is_sound ? mismatch(folder, *origin) : "";
    if (is_sound && cause.empty()) {
      if (folder != folder_) {
        remove_tree(folder_);
        rename_file(folder, folder_);
      }
      break;
    }
    if (folder == folder_ && is_sound) {
      rename_file(folder, folder + "-" + random_name());
      notes_.push_back("set aside the checkpoint of an unfinished run, as " + cause);
    } else if (folder == folder_) {
      notes_.push_back("dropped the checkpoint of an unfinished run, as " +
                       (origin ? origin->spoiled : "the record of what made it is lost"));
    }
    origin.reset();
  }
  if (!origin) {
    return false;
  }
  const std::string metrics = join_path(files().folder, "metrics.jsonl");
  MetricsReader reader;
  if (status_of(metrics).is_file()) {
    read_chunks(open_file(metrics, O_RDONLY), metrics, [&](std::string_view chunk) { reader.feed(chunk); });
  }
  carry_history(reader.history(), metrics);
  origin_ = std::move(*origin);
  notes_.emplace_back("resumed from the checkpoint of an unfinished run");
  return true;
}

bool Checkpoint::seed_from_finished(Cache& cache) {
  const Target& target = *action_.target;
  Store& store = context_.store;
  // Each seed is an empty file named VALUE@KEY.
  std::multimap<double, std::string, std::greater<>> seeds;
  for (const FolderEntry& entry : list_folder(store.layout().seeds(family_key(action_)))) {
    const std::optional<double> value = parse_number(entry.name.substr(0, entry.name.find('@')));
    if (value && *value < find_named(target.params, target.grows)->value.number()) {
      seeds.emplace(*value, entry.name);
    }
  }
  std::string passed_over;
  for (const auto& [value, name] : seeds) {
    const std::string seed = fmt::format("{} {}", target.grows, name.substr(0, name.find('@')));
    const ActionKey key{Digest::parse(name.substr(name.find('@') + 1)).value_or(Digest())};
    for (const RunRecord& record : store.results(key)) {
      remove_tree(data_folder());
      if (!record.checkpoint.is_folder()) {
        continue;
      }
      const bool holds = cache.holds(record.result, action_);
      if (!holds || !store.get_copy(record.checkpoint, data_folder(), "", true)) {
        if (passed_over.empty()) {
          passed_over = fmt::format("not resumed from {}, as {}", seed,
                                    holds ? "its checkpoint is damaged" : "the host is not as it was then");
        }
        continue;
      }
      origin_.runs = record.continues;
      origin_.runs.push_back(record.result.run);
      origin_.observed = record.result.observed;
      if (const std::shared_ptr<const ObservedInputs> used = context_.host.load(record.result.host_inputs)) {
        origin_.used = *used;
      }
      carry_history(decode<Metrics>(store.get_bytes(record.history).value_or("")).value_or(Metrics()),
                    join_path(files().folder, "metrics.jsonl"));
      notes_.push_back("resumed from " + seed);
      return true;
    }
  }
  if (!passed_over.empty()) {
    notes_.push_back(passed_over);
  }
  remove_tree(data_folder());
  return false;
}

void Checkpoint::spoil(const std::string& cause) {
  origin_.spoiled = cause;
  write_origin();
}

void Checkpoint::close(Attempt& attempt) {
  merge(origin_.used, *attempt.host_inputs);
  origin_.observed = origin_.observed && attempt.observed;
  origin_.open = false;
  attempt.host_inputs = std::make_shared<const ObservedInputs>(origin_.used);
  attempt.observed = origin_.observed;
  if (!attempt.changed_host_file.empty()) {
    origin_.spoiled = fmt::format("host file {} changed while it ran", printable(attempt.changed_host_file));
  }
  if (attempt.error && !origin_.spoiled.empty()) {
    attempt.warnings.push_back("its checkpoint will not be resumed, as " + origin_.spoiled);
  }
  write_origin();
}

void Checkpoint::remove() {
  // It leaves its place whole, so that a kill cannot leave half of it to resume from.
  const RemovalGuard doomed(context_.store.scratch());
  if (rename(folder_.c_str(), doomed.path().c_str()) != 0) {
    remove_tree(folder_);
  }
}

Content Checkpoint::store(bool sync) {
  const Target& target = *action_.target;
  if (target.grows.empty() || !link_status_of(data_folder()).is_folder()) {
    return {};
  }
  const Scan scan = scan_output(data_folder(), context_.digests);
  if (scan.tree->empty()) {
    return {};
  }
  context_.store.put_linked(data_folder(), scan, sync);
  const std::string seeds = context_.store.layout().seeds(family_key(action_));
  make_folders(seeds);
  write_file(
      join_path(seeds, find_named(target.params, target.grows)->value.text + "@" + action_.key.digest.hex()),
      "");
  return scan.content;
}

}  // namespace mlbuild
