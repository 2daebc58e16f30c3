#include <fmt/format.h>

#include <algorithm>

#include "base/first_few.h"
#include "base/path.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/output/layout.h"
#include "cli/output/run_json.h"
#include "cli/output/run_outline.h"
#include "cli/output/run_text.h"
#include "cli/registry_access.h"
#include "cli/run_lookup.h"
#include "cli/team_access.h"
#include "registry/cyclonedx.h"
#include "registry/provenance.h"
#include "report/comparison.h"

namespace mlbuild::cli {
namespace {

/// Past this depth a chain is no longer indented, or its text would grow with the square of its length.
constexpr size_t kDeepestIndent = 10;

struct AffectedVersion {
  std::string name;
  int64_t number = 0;
  Strings aliases;
  RunNumber run = 0;
};

struct Answer {
  Lineage lineage;
  Direction direction = Direction::Upstream;
  std::string file;  ///< Empty if the question was about a label or a run.
  std::vector<Sighting> sightings;
  std::optional<StoredRun> share;  ///< That made the file, under `each`.
  RunNumbers starts;
  std::vector<TracedRun> runs;
  std::map<Digest, ObservedInputs> host_inputs;

  // For a search downstream.
  std::vector<AffectedVersion> versions;
  size_t contents = 0;
  size_t searched_runs = 0;
  size_t searched_versions = 0;
  bool has_team = false;
  Strings gaps;  ///< What it needed and could not have, with --partial.
};

/// The sources that differ today from what the run read. Files only: to compare a folder, all of it would
/// have to be read.
Strings edited_sources(const RunRecord& record, const Workspace& workspace) {
  constexpr uint64_t kLargestCompared = 16 * kMiB;
  Strings edited;
  for (const UsedInput& input : record.inputs) {
    const auto is_excerpt = [&](const UsedInput& file) { return file.is_excerpt && file.name == input.name; };
    if (!input.is_source() || !input.content.is_file() || !module_of(input.origin).empty() ||
        (record.action && std::ranges::any_of(record.action->files, is_excerpt))) {
      continue;
    }
    if (const std::vector<const TrackedPath*> tracked = workspace.tracked_at(input.origin);
        !tracked.empty() && workspace.is_absent(*tracked[0])) {
      continue;
    }
    const std::string path = workspace.on_disk(input.origin);
    const FileStatus status = status_of(path);
    if (!status.is_file() || status.size != input.content.size ||
        (status.size <= kLargestCompared &&
         Digest::of(try_read_file(path).value_or("")) != input.content.digest)) {
      edited.push_back(input.origin);
    }
  }
  return edited;
}

/// For a run from before its data was tracked.
void name_later_versions(RunRecord& record, const Workspace& workspace) {
  for (const TrackedPath& tracked : workspace.tracked()) {
    const auto is_it = [&](const UsedInput& input) {
      return input.origin == tracked.path && input.content == tracked.content;
    };
    const std::string name = std::string(kDataFact) + tracked.path;
    if (find_named(record.facts, name) == nullptr && std::ranges::any_of(record.inputs, is_it)) {
      record.facts.push_back({name, tracked.version});
    }
  }
}

/// For an accepted result, the edits that it was accepted across.
void add_acceptance(Details& details, const StoredRun& run, Lineage& lineage, const Workspace& workspace) {
  const Fact* fact = find_named(run.record.facts, kAcceptedFact);
  if (fact == nullptr) {
    return;
  }
  const std::optional<RunNumber> earlier = lineage.run_with_id(fact->value);
  details.add("accepted",
              fmt::format("by {}: nothing ran, and this is the result of run {} across these edits",
                          run.record.user, earlier ? std::to_string(*earlier) : fact->value));
  if (!earlier) {
    return;
  }
  const std::vector<Comparison> comparisons =
      compare_runs(lineage, *earlier, run.number, small_blob_reader(workspace));
  for (const Difference& difference : comparisons.at(0).differences) {
    // It counts all that may_read shows, which the earlier run need not have read.
    if (difference.kind == "source" && (difference.before || !run.record.result.workspace_inputs)) {
      details.add("accepted", difference.name);
      for (const std::string_view line : split(difference.diff, '\n')) {
        details.add("accepted", "  " + replace_all(line, "\t", "    "));
      }
    }
  }
}

/// For PATH@VERSION, a version alone, or a tracked path that is absent. Nothing for any other subject.
std::optional<std::vector<Sighting>> version_readers(const Workspace& workspace, const std::string& subject) {
  constexpr size_t kShortestVersion = 6;
  if (looks_like_label(subject) || status_of(subject).exists()) {
    return std::nullopt;
  }
  const size_t at = subject.rfind('@');
  std::string version = subject.substr(at + 1);
  std::string path = at == std::string::npos ? "" : workspace.path_from_root(subject.substr(0, at));
  Content content;
  for (const TrackedPath& tracked : workspace.tracked()) {
    if (tracked.path == workspace.path_from_root(subject)) {
      std::tie(path, version) = std::tie(tracked.path, tracked.version);
    }
    if ((path.empty() || path == tracked.path) && tracked.version.starts_with(version)) {
      content = tracked.content;
    }
  }
  if (version.size() < kShortestVersion ||
      version.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return std::nullopt;
  }
  Lineage lineage = open_lineage(workspace);
  std::vector<Sighting> readers = find_version_readers(lineage, path, version, content);
  if (readers.empty() && (content.digest || (!path.empty() && !workspace.tracked_at(path).empty()))) {
    throw failure("no recorded run read " + printable(subject));
  }
  return readers.empty() ? std::nullopt : std::optional(std::move(readers));
}

/// What a search downstream has covered.
std::string searched_text(const Answer& answer) {
  return fmt::format("searched the {} of this checkout{}, and all behind {}{}",
                     counted(answer.searched_runs, "run"), answer.has_team ? " and the team" : "'s lineage",
                     counted(answer.searched_versions, "registered version"),
                     answer.gaps.empty() ? "" : "; some could not be had, so this is incomplete");
}

std::vector<Sighting> file_readers(Answer& answer, const Workspace& workspace) {
  const std::string& file = answer.file;
  const std::optional<Sample> today =
      status_of(file).exists() ? std::optional(read_sample(file)) : std::nullopt;
  Strings spellings{workspace.path_from_root(file), absolute_path(file)};
  if (today) {
    spellings.insert(spellings.end(), {workspace.path_from_root(real_path(file)), real_path(file)});
  }
  sort_unique(spellings);
  PathReaders readers = find_path_readers(answer.lineage, spellings, today);
  if (readers.sightings.empty()) {
    throw failure(fmt::format("no recorded run read {}, {}", printable(file),
                              today ? "or its content" : "which does not exist"),
                  searched_text(answer));
  }
  answer.contents = readers.contents;
  return std::move(readers.sightings);
}

void add_affected_versions(Answer& answer, const RegistryFile& registry) {
  std::map<std::string, RunNumber> reached;
  for (const TracedRun& traced : answer.runs) {
    reached[traced.run.record.result.run] = traced.run.number;
  }
  for (const auto& [name, entry] : registry) {
    for (const auto& [number, version] : entry.versions) {
      if (reached.contains(version.run)) {
        answer.versions.push_back({name, number, entry.aliases_of(number), reached.at(version.run)});
      }
    }
  }
}

/// A target stands for its shares, unless it has never finished.
std::vector<Sighting> take_shares(Lineage& lineage, std::vector<Sighting>& sightings) {
  const auto shares = std::ranges::stable_partition(sightings, [&](const Sighting& sighting) {
    return !names_share(lineage.summary(sighting.run).record.label);
  });
  if (shares.size() == sightings.size()) {
    return {};
  }
  std::vector<Sighting> taken(shares.begin(), shares.end());
  sightings.erase(shares.begin(), shares.end());
  return taken;
}

/// The share whose output became a part of the first run's: the last before it, of its target.
std::optional<StoredRun> making_share(Lineage& lineage, Answer& answer) {
  const std::vector<Sighting> shares = take_shares(lineage, answer.sightings);
  const RunRecord whole = lineage.summary(answer.sightings[0].run).record;
  const std::string start = whole.label.substr(0, whole.label.size() - (whole.label.ends_with(']') ? 1 : 0));
  for (const Sighting& share : shares) {
    StoredRun run = lineage.summary(share.run);
    if (share.inner == answer.sightings[0].inner && run.record.started_ms <= whole.started_ms &&
        (run.record.label.starts_with(start + "[") || run.record.label.starts_with(start + ","))) {
      return run;
    }
  }
  return std::nullopt;
}

/// Brings the team's runs and the registered versions into the lineage. Its faults name what cannot be had.
team::Receipt gather_all_records(const Workspace& workspace, const RegistryFile& registry,
                                 bool may_be_partial) {
  team::Receipt receipt = import_all_team_runs(workspace);
  Strings& gaps = receipt.faults;
  std::ranges::move(import_all_registered(workspace, registry), std::back_inserter(gaps));
  gaps.erase(std::unique(gaps.begin(), gaps.end()), gaps.end());
  if (!gaps.empty() && !may_be_partial) {
    throw failure("the answer would be incomplete: " + join(shortened(gaps, 10), "\n  "),
                  "--partial answers from the records that there are");
  }
  for (const std::string& gap : gaps) {
    print_notice("warning: left out: " + gap);
  }
  if (receipt.is_empty && !workspace.cache.remote.empty()) {
    print_notice("warning: the team's runs were not searched, as " + empty_list_text(workspace));
  }
  return receipt;
}

Answer find_answer(const Workspace& workspace, const Arguments& arguments, Direction direction) {
  const std::string& given = arguments.operands[0];
  const RegistryFile registry =
      direction == Direction::Downstream ? read_registry_file(workspace.registry_file()) : RegistryFile();
  const team::Receipt receipt = direction == Direction::Downstream
                                    ? gather_all_records(workspace, registry, arguments.has("--partial"))
                                    : team::Receipt();
  const auto readers = direction == Direction::Downstream ? version_readers(workspace, given) : std::nullopt;
  const std::string subject = readers ? given : resolve_registered(workspace, given);
  Answer answer{.lineage = open_lineage(workspace),
                .direction = direction,
                .has_team = !receipt.is_empty,
                .gaps = receipt.faults};
  Lineage& lineage = answer.lineage;
  answer.searched_runs = lineage.database().value<size_t>("SELECT max(number) FROM run").value();
  for (const auto& [name, entry] : registry) {
    answer.searched_versions += entry.versions.size();
  }
  if (!readers && !names_file(lineage, subject)) {
    answer.starts = look_up_runs(workspace, lineage, subject, Prefer::PresentOutputs);
  } else if (direction == Direction::Downstream) {
    answer.file = subject;
    answer.sightings = readers ? *readers : file_readers(answer, workspace);
    take_shares(lineage, answer.sightings);
    answer.starts = transformed(answer.sightings, &Sighting::run);
    answer.starts.erase(std::unique(answer.starts.begin(), answer.starts.end()), answer.starts.end());
  } else {
    answer.file = subject;
    answer.sightings = look_up_makers(workspace, lineage, subject);
    answer.share = making_share(lineage, answer);
    answer.starts = {answer.sightings[0].run};
  }
  answer.runs = trace(lineage, answer.starts, direction);
  add_affected_versions(answer, registry);
  for (TracedRun& traced : answer.runs) {
    name_later_versions(traced.run.record, workspace);
    const Digest& set = traced.run.record.result.host_inputs;
    if (set && !answer.host_inputs.contains(set)) {
      answer.host_inputs[set] = lineage.host_inputs(set);
    }
  }
  return answer;
}

Json answer_json(const Answer& answer, const Workspace& workspace) {
  Json json{{"ok", true}, {"roots", answer.starts}};
  json["direction"] = answer.direction == Direction::Upstream ? "upstream" : "downstream";
  if (answer.direction == Direction::Downstream) {
    json["searched"] = {{"runs", answer.searched_runs},
                        {"versions", answer.searched_versions},
                        {"team", answer.has_team},
                        {"left_out", answer.gaps}};
    json["versions"] = transformed(answer.versions, [](const AffectedVersion& version) {
      return Json{{"name", version.name},
                  {"version", version.number},
                  {"aliases", version.aliases},
                  {"run", version.run}};
    });
  }
  if (answer.share) {
    json["share"] = {{"run", answer.share->number}, {"label", answer.share->record.label}};
  }
  json["matches"] = transformed(answer.sightings, [](const Sighting& sighting) {
    return Json{{"run", sighting.run}, {"name", sighting.name}, {"inner", sighting.inner}};
  });
  for (const TracedRun& traced : answer.runs) {
    json["runs"].push_back(run_json(traced));
    json["runs"].back()["edited_since"] = edited_sources(traced.run.record, workspace);
  }
  json["host_inputs"] = Json::object();
  for (const auto& [set, inputs] : answer.host_inputs) {
    json["host_inputs"][set.hex()] = host_inputs_json(inputs);
  }
  return json;
}

std::string sighting_text(const Sighting& sighting, std::string_view side) {
  const std::string whole =
      sighting.name.empty() ? "an unnamed output" : fmt::format("{} {}", side, quote(sighting.name));
  return printable(sighting.inner.empty() ? whole : sighting.inner + " in " + whole);
}

void print_origin(const Answer& answer) {
  constexpr size_t kMostListed = 10;
  if (answer.file.empty()) {
    return;
  }
  Strings outputs;
  Strings others;
  for (const Sighting& sighting : answer.sightings) {
    const std::string run = std::to_string(sighting.run);
    if (sighting.run == answer.starts[0]) {
      outputs.push_back(sighting_text(sighting, "output"));
    } else if (others.size() <= kMostListed && !contains(others, run)) {
      others.push_back(others.size() < kMostListed ? run : "and more");
    }
  }
  print_wrapped(
      fmt::format("{} is {} of run {}", printable(answer.file), join(outputs, " and "), answer.starts[0]));
  if (answer.share) {
    print_wrapped(fmt::format("it was made by the share {}, run {}", printable(answer.share->record.label),
                              answer.share->number));
  }
  if (!others.empty()) {
    print_wrapped(fmt::format("the same bytes also came from run {}", join(others, ", ")));
  }
  fmt::print("\n");
}

size_t indent_of(const TracedRun& traced) {
  return 4 * std::min(traced.depth, kDeepestIndent);
}

/// Prints a run's headline and details, and then what has changed since.
void print_run(const StoredRun& run, Details details, const Workspace& workspace, size_t indent,
               size_t width) {
  fmt::print("{}\n", wrapped(std::string(indent, ' ') + run_headline(run), width, 4));
  if (const Strings edited = edited_sources(run.record, workspace); !edited.empty()) {
    details.add("today", fmt::format("{} {} from what it read", join(edited, ", "),
                                     edited.size() == 1 ? "differs" : "differ"));
  }
  details.print(indent + 2, width);
}

void print_in_full(Answer& answer, const Workspace& workspace) {
  print_origin(answer);
  for (const TracedRun& traced : answer.runs) {
    fmt::print("{}", &traced == answer.runs.data() ? "" : "\n");
    Details details;
    add_acceptance(details, traced.run, answer.lineage, workspace);
    add_all_details(details, traced, answer.host_inputs[traced.run.record.result.host_inputs]);
    print_run(traced.run, std::move(details), workspace, indent_of(traced), width_of(stdout));
  }
}

/// The outline is for reading, so it is wrapped in a pager or a file too.
void print_outline(Answer& answer, const Workspace& workspace) {
  const size_t width = width_of(stdout) == kUnlimitedWidth ? kStandardWidth : width_of(stdout);
  print_origin(answer);
  const RunOutline outline(answer.runs, answer.starts);
  for (const TracedRun* traced : outline.runs()) {
    Details details;
    add_acceptance(details, traced->run, answer.lineage, workspace);
    outline.add_details(details, *traced);
    if (answer.starts == RunNumbers{traced->run.number}) {
      add_later_uses(details, traced->run, answer.lineage, workspace);
    }
    print_run(traced->run, std::move(details), workspace, 0, width);
    fmt::print("\n");
  }
  print_wrapped("--full adds outputs, digests, environments, machines and downloads");
}

void print_downstream(const Answer& answer) {
  if (!answer.file.empty()) {
    print_wrapped(fmt::format(
        "{} reached {}{}\n", printable(answer.file), counted(answer.runs.size(), "run"),
        answer.contents > 1 ? fmt::format(", with the {} contents that it has had", answer.contents) : ""));
  }
  for (const TracedRun& traced : answer.runs) {
    const std::string indent(indent_of(traced), ' ');
    print_wrapped(fmt::format("{}{}", indent, run_headline(traced.run)));
    for (const Sighting& reader :
         std::ranges::equal_range(answer.sightings, traced.run.number, {}, &Sighting::run)) {
      print_wrapped(fmt::format("{}  read it as {}", indent, sighting_text(reader, "input")));
    }
    for (const MadeOutput& output : traced.run.record.result.outputs) {
      print_wrapped(
          fmt::format("{}  made {}  {}", indent, printable(output.path), content_text(output.content)));
    }
  }
  fmt::print("\n");
  for (const AffectedVersion& version : answer.versions) {
    const Strings aliases =
        transformed(version.aliases, [&](const std::string& alias) { return version.name + "@" + alias; });
    print_wrapped(
        printable(fmt::format("affected: {}@{}, from run {}{}", version.name, version.number, version.run,
                              aliases.empty() ? "" : ", which is " + join(aliases, " and "))));
  }
  if (answer.versions.empty() && answer.searched_versions > 0) {
    print_wrapped("no registered version is affected");
  }
  print_wrapped(searched_text(answer));
}

void print_evidence(const Workspace& workspace, const std::string& subject, const std::string& format) {
  RegistryAccess access(workspace);
  const auto compiled = [&] {
    Lineage lineage = open_lineage(workspace);
    return make_provenance_bundle(lineage, look_up_maker(workspace, lineage, subject), workspace,
                                  access.store);
  };
  const std::optional<Registry::Found> found = resolve_registered(workspace, subject) != subject
                                                   ? std::optional(access.registry.find(subject))
                                                   : std::nullopt;
  ProvenanceBundle bundle = found ? access.registry.provenance(found->reference()) : compiled();
  if (!bundle.is_public) {
    make_public(bundle, workspace, access.store);
  }
  warn_of_unhashed(bundle);
  fmt::print("{}",
             format == "slsa" ? slsa_statement(bundle) : cyclonedx_bom(bundle, found ? &*found : nullptr));
}

int run_lineage(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const std::string format = arguments.value("--format").value_or("text");
  if (format != "text" && ((format != "slsa" && format != "cyclonedx") || arguments.has("--downstream"))) {
    throw usage_error("--format takes text or, without --downstream, slsa or cyclonedx");
  }
  if (format != "text") {
    print_evidence(workspace, arguments.operands[0], format);
    return 0;
  }
  const Direction direction = arguments.has("--downstream") ? Direction::Downstream : Direction::Upstream;
  Answer answer = find_answer(workspace, arguments, direction);
  if (arguments.json()) {
    print_json(answer_json(answer, workspace));
  } else if (direction == Direction::Downstream) {
    print_downstream(answer);
  } else if (arguments.has("--full")) {
    print_in_full(answer, workspace);
  } else {
    print_outline(answer, workspace);
  }
  return 0;
}

}  // namespace

CommandSpec lineage_command() {
  return {
      .name = "lineage",
      .summary = "Show what made a file or a target's outputs",
      .operands = "FILE|LABEL|RUN|NAME@VERSION",
      .options = {{"--full", "", "Show all that is recorded of each run, as a tree"},
                  {"--downstream", "", "Show what was made from it instead"},
                  {"--partial", "", "With --downstream, answer even if records are missing"},
                  {"--format", "text|slsa|cyclonedx",
                   "slsa gives SLSA provenance, and cyclonedx a bill of materials"}},
      .examples = {"mlbuild lineage ~/Downloads/model.safetensors",
                   "mlbuild lineage //models:fashion_test --full",
                   "mlbuild lineage --downstream data/labels.csv"},
      .run = run_lineage,
      .details =
          "It shows the run that made it and the runs before that, each with its metrics, commit, params "
          "and inputs. A file is found by its content, so it may have been copied or renamed.",
  };
}

}  // namespace mlbuild::cli
