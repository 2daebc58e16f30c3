#include "worker/checkpoint.h"

#include <fmt/format.h>

#include <map>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"
#include "cache/result_index.h"
#include "cache/workspace_use.h"
#include "metrics/metrics_reader.h"
#include "os/process/program.h"
#include "store/run_folders.h"
#include "worker/script_checkpoint.h"
#include "worker/staging/file_times.h"

namespace mlbuild {
namespace {

void merge(ObservedInputs& into, const ObservedInputs& more) {
  into.insert(into.end(), more.begin(), more.end());
  sort_unique(into);
}

/// What the step itself saves.
std::string data_in(const std::string& folder) {
  return join_path(folder, "kept/checkpoint");
}

constexpr std::string_view kLocks = "checkpoints.lock";

uint64_t lock_slot(const std::string& folder) {
  return Digest::of(file_name(folder)).low;
}

/// The values that belong to steps go on into the next run's history. Final ones are for it to report.
void carry_history(const MetricHistory& history, const std::string& path) {
  const RemovalGuard draft(path + ".draft");
  const Descriptor file = open_file(draft.path(), O_WRONLY | O_CREAT | O_TRUNC);
  constexpr size_t kPointsInPiece = 4096;
  Metrics piece;
  for (Metric point : history) {
    if (point.step != Metric::kNoStep) {
      piece.push_back(std::move(point));
    }
    if (piece.size() == kPointsInPiece) {
      write_all(file, metric_lines(std::exchange(piece, {})), path);
    }
  }
  write_all(file, metric_lines(piece), path);
  rename_file(draft.path(), path);
}

}  // namespace

void add_seed(const Action& action, const Value& reached, const ActionKey& storage_key,
              const StoreLayout& layout) {
  const std::string seeds = layout.seeds(family_key(action));
  make_folders(seeds);
  write_file(join_path(seeds, reached.text + "@" + storage_key.digest.hex()), "");
}

Checkpoint::Checkpoint(const Job& job, Store& store, Host& host, const Validator& validator, HostProbe& probe)
    : job_(job),
      store_(store),
      host_(host),
      validator_(validator),
      probe_(probe),
      folder_(job.purpose == Job::Purpose::Repeat ? store.scratch_path()
                                                  : store.layout().checkpoint(job.key, job.snapshot_key())),
      lock_(FileLock::acquire(store.layout().area(kLocks), lock_slot(folder_), FileLock::Mode::Exclusive)) {
  const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
  const bool resumes = job.purpose == Job::Purpose::Build || job.purpose == Job::Purpose::Retry;
  if (!resumes || !resume_unfinished()) {
    if (!resumes && !list_folder(data_in(folder_)).empty()) {
      give_up(folder_, "this one must start anew");
    }
    remove();
    make_folders(files().folder);
    if (job.purpose != Job::Purpose::Build || action_.grows.empty() || !seed_from_finished()) {
      make_folders(data_in(folder_));
    }
  }
  origin_.runs.push_back(job.run);
  origin_.checkout = job.checkout;
  origin_.open = true;
  origin_.readable = action_.readable;
  origin_.view = job_.view;
  origin_.started_ms = unix_milliseconds();
  origin_.search_path = host_.view().search_path();
  origin_.guessed = *host_.usage(action_, "", false, 0).inputs;
  set_time(data_in(folder_), 0);  // To tell later whether the step has written there.
  write_origin();
}

CheckpointFiles Checkpoint::files() const {
  return {join_path(folder_, "kept"), join_path(folder_, "trace")};
}

Resumption Checkpoint::resumption() const {
  return {notes_, {origin_.runs.begin(), origin_.runs.end() - 1}};
}

void Checkpoint::write_origin() const {
  replace_file(join_path(folder_, "origin"), seal(origin_));
}

std::string Checkpoint::close_killed_attempt(const std::string& folder, Origin& origin) const {
  const std::string trace = try_read_file(join_path(folder, "trace")).value_or("");
  if (origin.readable) {
    Job killed = job_;
    killed.action.readable = origin.readable;
    killed.view = origin.view;
    // The trace is only node 0's.
    const WorkspaceUse use = workspace_use(killed, decode_trace(trace), !trace.empty() && action_.nodes == 1,
                                           origin.view.frozen_ns, job_.readable_folder, store_);
    if (!use.changed.empty()) {
      return printable(use.changed) + " changed";
    }
    merge(origin.used_of_workspace, use.inputs);
  }
  if (trace.empty()) {
    merge(origin.used, origin.guessed);
    origin.observed = origin.observed && (action_.is_in_image() || probe_.supports_tracing());
    return {};
  }
  const std::optional<Host::Usage> usage =
      host_.usage_of_killed(action_, trace, origin.started_ms, origin.search_path, origin.guessed);
  if (!usage) {
    return "PATH is not the same";
  }
  merge(origin.used, *usage->inputs);
  return usage->changed.empty() ? "" : fmt::format("host file {} changed", printable(usage->changed));
}

InputSet Checkpoint::load(const Digest& set) const {
  const auto inputs = set ? decode<ObservedInputs>(store_.get_bytes(set).value_or("")) : ObservedInputs();
  return {set, inputs ? std::make_shared<const ObservedInputs>(*inputs) : nullptr};
}

std::string Checkpoint::first_change(const Evidence& evidence) const {
  const Validity validity = validator_.validate(evidence, {&job_, &probe_}, Detail::AnyChange);
  return validity.holds() ? "" : validity.changes[0].text;
}

std::string Checkpoint::mismatch(const std::string& folder, Origin& origin) const {
  const std::string cause = origin.open ? close_killed_attempt(folder, origin) : "";
  return !cause.empty()
             ? cause
             : first_change({.workspace = InputSet::of(
                                 std::make_shared<const ObservedInputs>(origin.used_of_workspace)),
                             .host = InputSet::of(std::make_shared<const ObservedInputs>(origin.used))});
}

/// Makes the checkpoint in that folder this attempt's, if it holds. One that does not may have days of work
/// for another version of the code, or for the venv that was not activated. So it is set aside, under a
/// suffix, and tried again by later attempts. Another checkout's stays as it is, and is copied.
std::optional<Checkpoint::Origin> Checkpoint::take_over(const std::string& folder) {
  std::optional<Origin> origin = unseal<Origin>(try_read_file(join_path(folder, "origin")).value_or(""));
  const bool is_sound = origin && origin->spoiled.empty();
  const bool is_foreign =
      folder != folder_ && origin && !origin->checkout.empty() && origin->checkout != job_.checkout;
  const bool is_set_aside = contains(file_name(folder), "-");
  const bool is_current = !is_foreign && !is_set_aside;
  const std::string cause = is_sound ? mismatch(folder, *origin) : "";
  if (is_sound && cause.empty()) {
    if (folder != folder_) {
      const std::string taken = is_foreign ? store_.scratch_path() : folder;
      if (is_foreign) {
        output_of({{"cp", "-a", "--reflink=auto", folder, taken}}, "copying another checkout's checkpoint");
      }
      remove_tree(folder_);
      rename_file(taken, folder_);
    }
    return origin;
  }
  if (is_current && is_sound) {
    rename_file(folder, folder + "-" + random_name());
    notes_.push_back("set aside the checkpoint of an unfinished run, as " + cause);
  } else if (is_current) {
    give_up(folder, origin ? origin->spoiled : "the record of what made it is lost");
  }
  return std::nullopt;
}

bool Checkpoint::can_resume_from(const std::string& folder) const {
  if (!action_.script_checkpoint) {
    return !list_folder(data_in(folder)).empty();
  }
  save_script_checkpoint(action_, join_path(folder, "kept"), nullptr);
  return resume_arguments(action_, join_path(folder, "kept")).has_value();
}

bool Checkpoint::resume_unfinished() {
  std::optional<Origin> origin = can_resume_from(folder_) ? take_over(folder_) : std::nullopt;
  const std::string area(parent_path(folder_));
  // The retry of a forced run must not go back to before that.
  for (const FolderEntry& entry :
       job_.purpose == Job::Purpose::Build ? list_folder(area) : std::vector<FolderEntry>()) {
    const std::string folder = join_path(area, entry.name);
    if (!origin && folder != folder_ && entry.name.starts_with(job_.key.digest.hex())) {
      const std::optional<FileLock> unused =
          FileLock::try_acquire(store_.layout().area(kLocks), lock_slot(folder));
      origin = unused && can_resume_from(folder) ? take_over(folder) : std::nullopt;
    }
  }
  if (!origin) {
    return false;
  }
  const std::string metrics = join_path(files().folder, "metrics.jsonl");
  MetricsReader reader;
  reader.feed_file(metrics);
  carry_history(reader.history(), metrics);
  origin_ = std::move(*origin);
  notes_.emplace_back(notes_.empty() ? "resumed from the checkpoint of an unfinished run"
                                     : "resumed from the checkpoint of another unfinished run");
  return true;
}

bool Checkpoint::seed_from_finished() {
  // Each seed is an empty file named VALUE@KEY, with a result's storage key.
  std::multimap<double, std::string, std::greater<>> seeds;
  for (const FolderEntry& entry : list_folder(store_.layout().seeds(family_key(action_)))) {
    const std::optional<double> value = parse_number(entry.name.substr(0, entry.name.find('@')));
    if (value && *value < find_named(action_.params, action_.grows)->value.number()) {
      seeds.emplace(*value, entry.name);
    }
  }
  std::string passed_over;
  for (const auto& [value, name] : seeds) {
    const std::string seed = fmt::format("{} {}", action_.grows, name.substr(0, name.find('@')));
    const ActionKey key{Digest::parse(name.substr(name.find('@') + 1)).value_or(Digest())};
    for (const RunRecord& record : store_.results(key)) {
      remove_tree(data_in(folder_));
      if (!record.checkpoint.is_folder()) {
        continue;
      }
      const Evidence evidence{.workspace = load(record.result.workspace_inputs),
                              .host = load(record.result.host_inputs),
                              .result = &record.result};
      std::string cause = first_change(evidence);
      if (cause.empty() && !store_.get_copy(record.checkpoint, data_in(folder_))) {
        cause = "its checkpoint is damaged";
      } else if (cause.empty() && !can_resume_from(folder_)) {
        cause = "its checkpoint lacks what the target names";
      }
      if (!cause.empty()) {
        passed_over =
            passed_over.empty() ? fmt::format("not resumed from {}, as {}", seed, cause) : passed_over;
        continue;
      }
      origin_.runs = record.continues;
      origin_.runs.push_back(record.result.run);
      origin_.observed = record.result.observed;
      origin_.used = *evidence.host.inputs;
      origin_.used_of_workspace = *evidence.workspace.inputs;
      store_.note_use(record.result);
      carry_history(store_.get_history(record), join_path(files().folder, "metrics.jsonl"));
      notes_.push_back("resumed from " + seed);
      return true;
    }
  }
  if (!passed_over.empty()) {
    notes_.push_back(passed_over);
  }
  remove_tree(data_in(folder_));
  return false;
}

void Checkpoint::spoil(const std::string& cause) {
  origin_.spoiled = cause;
  write_origin();
}

void Checkpoint::comment_on(Outcome& outcome) const {
  const ScriptCheckpoint& own = action_.script_checkpoint;
  const bool is_resumable = can_resume_from(folder_);
  if (outcome.status == RunStatus::Failed) {
    if (origin_.runs.size() > 1) {
      outcome.hints.emplace_back("it resumed from a checkpoint; if that is damaged, --force starts anew");
    }
  } else if (own && !is_resumable) {
    const std::string lack = list_folder(data_in(folder_)).empty() || own.args.empty()
                                 ? "left nothing at " + printable(relative_path(own.path, action_.package))
                                 : "left no file that suits " + printable(join(own.args, " "));
    outcome.warnings.push_back("it has a checkpoint but " + lack + ", so it cannot be resumed");
  } else if (!is_resumable && status_of(data_in(folder_)).modified_ns == 0) {
    outcome.warnings.emplace_back(
        "it has a checkpoint but never wrote to $MLBUILD_CHECKPOINT, so it cannot be resumed; for a folder "
        "of "
        "the script's own, write checkpoint = { path = \"run/\", args = [\"--resume\"] }");
  }
}

void Checkpoint::close(Outcome& outcome) {
  comment_on(outcome);
  if (!outcome.host_inputs) {
    return;  // The next attempt reads the trace, as after a kill.
  }
  merge(origin_.used, *outcome.host_inputs);
  origin_.observed = origin_.observed && outcome.observed;
  origin_.open = false;
  origin_.readable.reset();
  origin_.view = {};
  if (outcome.workspace_inputs) {
    merge(origin_.used_of_workspace, *outcome.workspace_inputs);
    outcome.workspace_inputs = std::make_shared<const ObservedInputs>(origin_.used_of_workspace);
  }
  outcome.host_inputs = std::make_shared<const ObservedInputs>(origin_.used);
  outcome.observed = origin_.observed;
  if (!outcome.changed_host_file.empty()) {
    origin_.spoiled = fmt::format("host file {} changed while it ran", printable(outcome.changed_host_file));
  }
  if (!outcome.succeeded() && !origin_.spoiled.empty()) {
    outcome.warnings.push_back("its checkpoint will not be resumed, as " + origin_.spoiled);
  }
  write_origin();
}

void Checkpoint::keep_as_leftovers(const std::string& folder, const std::string& run) {
  if (!list_folder(data_in(folder)).empty()) {
    rename_file(data_in(folder), join_path(make_run_folder(store_.layout(), run), kLeftovers));
  }
}

void Checkpoint::give_up(const std::string& folder, const std::string& cause) {
  const std::string name = random_name(32);
  keep_as_leftovers(folder, name);
  notes_.push_back(fmt::format("did not resume an unfinished run, as {}; its checkpoint is kept until gc: {}",
                               cause, get_command_for(name)));
}

Content Checkpoint::store(const Outcome& outcome) {
  const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
  if (action_.grows.empty() || !link_status_of(data_in(folder_)).is_folder()) {
    return {};
  }
  const Scan scan = scan_output(data_in(folder_), store_.digests());
  if (scan.tree->empty()) {
    return {};
  }
  store_.put_linked(data_in(folder_), scan, outcome.times.is_worth_syncing());
  const ActionKey key = outcome.workspace_inputs ? strong_key_of(job_, *outcome.workspace_inputs) : job_.key;
  add_seed(action_, find_named(action_.params, action_.grows)->value, key, store_.layout());
  return scan.content;
}

}  // namespace mlbuild
