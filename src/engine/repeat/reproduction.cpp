#include "engine/repeat/reproduction.h"

#include <fmt/format.h>

#include <set>

#include "action/recorded_action.h"
#include "base/path.h"
#include "base/units.h"
#include "cache/file_order.h"
#include "cache/manifest_changes.h"
#include "cache/recording.h"
#include "engine/each/shares.h"
#include "engine/repeat/differences.h"
#include "os/process/interrupt.h"
#include "workspace/usual_place.h"

namespace mlbuild {
namespace {

/// An earlier trainer's readers decided these by themselves, so its records lack them. For a file that needs
/// no decision they change nothing.
void add_reader_params(Action& action) {
  static constexpr std::tuple<std::string_view, std::string_view, bool> kParams[] = {
      {"image-dataset", "match_case", false},
      {"table-dataset", "match_case", false},
      {"table-dataset", "match_spelling", false},
      {"table-dataset", "multiline", true},
      {"table-dataset", "skip_footer", true},
      {"table-dataset", "skip_totals", false},
      {"predict", "multiline", true},
      {"predict", "skip_empty_rows", true},
      {"predict", "skip_footer", true},
      {"predict", "skip_totals", false}};
  for (const auto& [command, name, value] : kParams) {
    if (contains(action.command.words, command) && find_named(action.params, name) == nullptr) {
      put_named(action.params, {std::string(name), Value::of_boolean(value), {}});
    }
  }
}

}  // namespace

std::vector<ReproducedStep> Reproduction::run(const std::vector<RunRecord>& records, Strings credentials) {
  credentials_ = std::move(credentials);
  require_inputs(records);
  return transformed(records,
                     [&](const RunRecord& record) { return repeat(record, &record == &records.back()); });
}

void Reproduction::require_inputs(const std::vector<RunRecord>& records) {
  std::set<Digest> made;
  Strings gone;
  for (const RunRecord& record : records) {
    for (const UsedInput& input : record.inputs) {
      if (!made.contains(input.content.digest) && !locate(input, record)) {
        gone.push_back(fmt::format("{} ({}), which {} read", printable(input.origin),
                                   size_text(input.content.size), printable(record.label)));
      }
    }
    for (const MadeOutput& output : record.result.outputs) {
      made.insert(output.content.digest);
    }
  }
  if (!gone.empty()) {
    throw failure("these inputs are gone or have changed: " + join(gone, "; "),
                  "large inputs are kept only by `mlbuild data add`; put the same bytes back at that path");
  }
}

ReproducedStep Reproduction::repeat(const RunRecord& record, bool is_last) {
  Job job = job_for(record);
  const bool fetches = job.action.kind == Action::Kind::Fetch;
  if (fetches && !is_last) {
    context_.shared.find(job.manifest, [&](const RunRecord& shared) {
      return context_.shared.supply(shared.result.run, record.result.outputs.at(0).content);
    });
  }
  // This also brings in the old outputs, to compare with.
  const auto is_at_hand = [&](const MadeOutput& output) {
    return restore(output.content, usual_place(record, output, context_.workspace));
  };
  if (std::ranges::count_if(record.result.outputs, is_at_hand) == std::ssize(record.result.outputs) &&
      fetches && !is_last) {
    return {record.label, ReproducedStep::Verdict::Kept};
  }

  const Changes changes = manifest_changes(Manifest(record.manifest), job, context_.store);
  ReproducedStep step{.label = record.label, .notes = transformed(changes, &Change::text)};
  TargetReport report{.label = record.label};
  const std::optional<RunRecord> again =
      job.action.each
          ? run_shares(job, report)
          : run_once(job, fetches ? context_.executors.fetch() : context_.executors.local(), report);
  if (!again) {
    if (job.action.trainer) {
      step.notes = {fmt::format("if it asks for a param, add --set {}.PARAM=VALUE", printable(record.label))};
    }
    throw failure(fmt::format("{} could not be run again: {}", printable(record.label), report.error),
                  join(step.notes, "; "));
  }
  step.outputs = again->result.outputs;
  step.differences = output_differences(again->result, record.result, context_.store);
  if (!step.differences.empty()) {
    step.verdict = ReproducedStep::Verdict::Differs;
    step.notes.push_back(likely_causes(*again, &record));
  }
  for (size_t i = 0; i < named_outputs(step.outputs).size(); ++i) {
    remade_[record.result.outputs[i].content.digest] = step.outputs[i].content;
  }
  return step;
}

std::optional<RunRecord> Reproduction::run_once(Job& job, Executor& executor, TargetReport& report) {
  ResourcePool& pool = executor.platform().resources();
  const Grant grant = pool.take(job.action);
  job.gpus = grant.gpus;
  Run run = runner_.execute(job, executor, report);
  const RunRecord record = run.record;
  runner_.finish(std::move(run), report);
  pool.give_back(grant);
  if (report.status == Status::Ran) {
    report.result = record.result;
  }
  context_.display.target_finished(report);
  remove_tree(job.log_path);
  throw_if_interrupted();
  return report.result ? std::optional(record) : std::nullopt;
}

std::optional<RunRecord> Reproduction::run_shares(const Job& job, TargetReport& report) {
  const Shares shares(job, context_.data);
  std::vector<Result> results;
  RunRecord whole = begin_record(job);
  context_.display.step_started(job.action.label, job.action);
  for (size_t i = 0; i < shares.size(); ++i) {
    shares.prepare(i, context_.store);
    Job share = shares.job(i);
    TargetReport part{.label = share.action.label};
    const std::optional<RunRecord> again = run_once(share, context_.executors.local(), part);
    if (!again) {
      report.error = fmt::format("in the share of {}: {}", shares.files_text(i), part.error);
      return std::nullopt;
    }
    results.push_back(again->result);
    whole.facts = again->facts;
    context_.display.step_progress(
        report.label,
        {.done = static_cast<double>(i + 1), .total = static_cast<double>(shares.size()), .in_shares = true});
  }
  whole.result.outputs = shares.unite(results, context_.store);
  report.status = Status::Ran;
  report.result = whole.result;
  context_.display.target_finished(report);
  return whole;
}

Job Reproduction::job_for(const RunRecord& record) {
  Job job{.action = action_of(record),
          .purpose = Job::Purpose::Repeat,
          .cpu_share = CpuShare::of(record),
          .times = times_to_repeat(record, context_.store)};
  for (UsedInput& file : job.action.files) {
    const std::optional<LocalFile> local = locate(file, record);
    job.local.push_back(local.value_or(LocalFile()));
    if (!local && remade_.contains(file.content.digest)) {
      file.content = remade_.at(file.content.digest);
    }
  }
  for (const TreeEntry& entry :
       job.action.readable ? std::span(*job.action.readable) : std::span<const TreeEntry>()) {
    if (entry.content.size > 0) {
      restore(entry.content, context_.workspace.on_disk(entry.path));
    }
  }
  Platform& platform = context_.executors.local().platform();
  // This machine may be slower, or have fewer GPUs, than the one that ran it.
  job.action.timeout = 0;
  job.action.gpus = job.action.gpus > 0 ? std::min(job.action.gpus, platform.gpus() / job.action.nodes) : 0;
  if (job.action.trainer && job.action.trainer->sources != platform.trainer().identity.sources) {
    add_reader_params(job.action);
  }
  unmask(job.action, credentials_);
  const Manifest manifest = manifest_of(job.action);
  for (const Manifest::Field& field :
       holds_mask(manifest.text()) ? manifest.parse() : std::vector<Manifest::Field>()) {
    if (holds_mask(field.value)) {
      throw failure(fmt::format("the record of {} masks a credential in its {} {}", printable(record.label),
                                field.kind, printable(field.name)),
                    "put that value in a variable, as in `CREDENTIAL=VALUE mlbuild reproduce`");
    }
  }
  RecordedReads unused;
  actions_.bind(job, platform, unused);
  return job;
}

/// Says whether the store's blobs have all of it now.
bool Reproduction::restore(const Content& content, const std::string& spare) {
  const auto restore_file = [&](const Digest& digest, const std::string& path) {
    return context_.store.put_copy(context_.store.layout().source(digest), digest) ||
           (!spare.empty() && context_.store.put_copy(path, digest));
  };
  if (!content.is_folder()) {
    return restore_file(content.digest, spare);
  }
  const std::optional<Tree> tree = listings_(content.digest);
  return tree && context_.store.put_bytes(encode(*tree)) == content.digest &&
         std::ranges::all_of(*tree, [&](const TreeEntry& entry) {
           return !entry.content.is_file() ||
                  restore_file(entry.content.digest, join_path(spare, entry.path));
         });
}

/// The stored bytes, or else the user's own copy if it is as it was, or else where the bytes came from.
std::optional<LocalFile> Reproduction::locate(const UsedInput& input, const RunRecord& reader) {
  if (restore(input.content, "")) {
    return LocalFile();
  }
  const std::string path = usual_place(input, context_.workspace);
  const Scan scan = path.empty() ? Scan() : scan_source(path, context_.store.digests());
  if (scan.content == input.content) {
    return LocalFile{path, scan, false};
  }
  // A folder's small files may have been edited, and its large ones never stored.
  if (input.content.is_folder() && restore(input.content, path)) {
    return LocalFile();
  }
  // Which versions an observed step used is known only after its run, so those are among the facts.
  Action action = reader.action ? *reader.action : Action();
  for (const Fact& fact : reader.facts) {
    if (fact.name.starts_with(kDataFact)) {
      put_named(action.data_versions, {fact.name.substr(kDataFact.size()), fact.value, {}});
    }
  }
  // A run from before its data was tracked names no version, and today's may have its bytes.
  for (const TrackedPath* tracked : context_.workspace.tracked_at(input.origin)) {
    if (find_named(action.data_versions, tracked->path) == nullptr) {
      action.data_versions.push_back({tracked->path, tracked->version, {}});
    }
  }
  context_.data.supply(action, input);
  return context_.store.has_content(input.content, "") ? std::optional(LocalFile()) : std::nullopt;
}

}  // namespace mlbuild
