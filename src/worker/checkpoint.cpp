#include "worker/checkpoint.h"

#include <fmt/format.h>

#include <map>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"
#include "cache/workspace_inputs.h"
#include "metrics/metrics_reader.h"
#include "store/run_folders.h"

namespace mlbuild {
namespace {

void merge(ObservedInputs& into, const ObservedInputs& more) {
  into.insert(into.end(), more.begin(), more.end());
  std::ranges::sort(into);
  into.erase(std::unique(into.begin(), into.end()), into.end());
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

Checkpoint::Checkpoint(const Job& job, Store& store, Host& host, PythonEditAnalyzer& analyzer,
                       std::function<bool()> supports_tracing)
    : job_(job),
      action_(job.action),
      store_(store),
      host_(host),
      analyzer_(analyzer),
      supports_tracing_(std::move(supports_tracing)),
      folder_(job.purpose == Job::Purpose::Repeat ? store.scratch_path()
                                                  : store.layout().checkpoint(job.key)) {
  const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
  const bool resumes = job.purpose == Job::Purpose::Build || job.purpose == Job::Purpose::Retry;
  if (!resumes || !resume_unfinished()) {
    if (!resumes && !list_folder(data_folder()).empty()) {
      give_up("this one must start anew");
    }
    remove();
    make_folders(files().folder);
    if (job.purpose != Job::Purpose::Build || action_.grows.empty() || !seed_from_finished()) {
      make_folders(data_folder());
    }
  }
  origin_.runs.push_back(job.run);
  origin_.open = true;
  origin_.readable = action_.readable;
  origin_.started_ms = unix_milliseconds();
  origin_.search_path = host_.view().search_path();
  origin_.guessed = *host_.usage(action_, "", false, 0).inputs;
  write_origin();
}

CheckpointFiles Checkpoint::files() const {
  return {join_path(folder_, "kept"), join_path(folder_, "trace")};
}

std::string Checkpoint::data_folder() const {
  return join_path(files().folder, "checkpoint");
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
    // The trace is only node 0's.
    merge(origin.used_of_workspace,
          workspace_inputs_of(decode_trace(trace), !trace.empty() && action_.nodes == 1, *origin.readable));
  }
  if (trace.empty()) {
    merge(origin.used, origin.guessed);
    origin.observed = origin.observed && supports_tracing_();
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

std::string Checkpoint::workspace_mismatch(const ObservedInputs& used) const {
  const Strings differences = action_.readable ? analyzer_.analyze(used, job_).differences : Strings();
  return differences.empty() ? "" : differences[0];
}

std::optional<ObservedInputs> Checkpoint::load(const Digest& set) const {
  return set ? decode<ObservedInputs>(store_.get_bytes(set).value_or("")) : ObservedInputs();
}

std::string Checkpoint::mismatch(const std::string& folder, Origin& origin) const {
  std::string cause = origin.open ? close_killed_attempt(folder, origin) : "";
  cause = cause.empty() ? workspace_mismatch(origin.used_of_workspace) : cause;
  if (!cause.empty()) {
    return cause;
  }
  const Strings differences = host_.differences(Digest::of(encode(origin.used)), origin.used);
  return differences.empty() ? "" : differences.front();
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
      give_up(origin ? origin->spoiled : "the record of what made it is lost");
    }
    origin.reset();
  }
  if (!origin) {
    return false;
  }
  const std::string metrics = join_path(files().folder, "metrics.jsonl");
  MetricsReader reader;
  reader.feed_file(metrics);
  carry_history(reader.history(), metrics);
  origin_ = std::move(*origin);
  notes_.emplace_back("resumed from the checkpoint of an unfinished run");
  return true;
}

std::optional<ObservedInputs> Checkpoint::inputs_if_they_hold(const Result& result) const {
  std::optional<ObservedInputs> inputs = load(result.host_inputs);
  return inputs && host_.differences(result.host_inputs, *inputs).empty() &&
                 (result.observed || !supports_tracing_())
             ? inputs
             : std::nullopt;
}

bool Checkpoint::seed_from_finished() {
  // Each seed is an empty file named VALUE@KEY.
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
      remove_tree(data_folder());
      if (!record.checkpoint.is_folder()) {
        continue;
      }
      const std::optional<ObservedInputs> used = inputs_if_they_hold(record.result);
      const std::optional<ObservedInputs> read = load(record.result.workspace_inputs);
      std::string cause = !used || !read ? "the host is not as it was then" : workspace_mismatch(*read);
      if (cause.empty() && !store_.get_copy(record.checkpoint, data_folder())) {
        cause = "its checkpoint is damaged";
      }
      if (!cause.empty()) {
        passed_over =
            passed_over.empty() ? fmt::format("not resumed from {}, as {}", seed, cause) : passed_over;
        continue;
      }
      origin_.runs = record.continues;
      origin_.runs.push_back(record.result.run);
      origin_.observed = record.result.observed;
      origin_.used = used.value();
      origin_.used_of_workspace = read.value();
      store_.note_use(key);
      carry_history(store_.get_history(record), join_path(files().folder, "metrics.jsonl"));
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

void Checkpoint::close(Outcome& outcome) {
  if (!outcome.host_inputs) {
    return;  // The next attempt reads the trace, as after a kill.
  }
  merge(origin_.used, *outcome.host_inputs);
  origin_.observed = origin_.observed && outcome.observed;
  origin_.open = false;
  origin_.readable.reset();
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

void Checkpoint::keep_as_leftovers(const std::string& run) {
  if (!list_folder(data_folder()).empty()) {
    rename_file(data_folder(), join_path(make_run_folder(store_.layout(), run), kLeftovers));
  }
}

void Checkpoint::give_up(const std::string& cause) {
  const std::string name = random_name(32);
  keep_as_leftovers(name);
  notes_.push_back(fmt::format("did not resume an unfinished run, as {}; its checkpoint is kept until gc: {}",
                               cause, get_command_for(name)));
}

void Checkpoint::remove() {
  // It leaves its place whole, so that a kill cannot leave half of it to resume from.
  const RemovalGuard doomed(store_.scratch());
  if (rename(folder_.c_str(), doomed.path().c_str()) != 0) {
    remove_tree(folder_);
  }
}

Content Checkpoint::store(bool sync) {
  if (action_.grows.empty() || !link_status_of(data_folder()).is_folder()) {
    return {};
  }
  const Scan scan = scan_output(data_folder(), store_.digests());
  if (scan.tree->empty()) {
    return {};
  }
  store_.put_linked(data_folder(), scan, sync);
  const std::string seeds = store_.layout().seeds(family_key(action_));
  make_folders(seeds);
  write_file(
      join_path(seeds, find_named(action_.params, action_.grows)->value.text + "@" + job_.key.digest.hex()),
      "");
  return scan.content;
}

}  // namespace mlbuild
