#include "cli/run_lookup.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/path.h"
#include "base/units.h"
#include "cli/registry_access.h"
#include "graph/target.h"
#include "os/fs/files.h"
#include "store/layout.h"

namespace mlbuild::cli {
namespace {

/// Several targets may have made the same bytes. For a file in mlbuild-out, its place says which is meant.
void prefer_owner(const Workspace& workspace, Lineage& lineage, const std::string& file,
                  std::vector<Sighting>& makers) {
  const std::string path = real_path(file);
  if (!is_within(path, workspace.output_folder())) {
    return;
  }
  const auto owner = std::ranges::find_if(makers, [&](const Sighting& maker) {
    const std::optional<OutputLabel> parsed = parse_label(lineage.summary(maker.run).record.label, "");
    return parsed && is_within(path, join_path(workspace.output_folder(), parsed->label.output_folder()));
  });
  if (owner != makers.end()) {
    std::rotate(makers.begin(), owner, owner + 1);
  }
}

}  // namespace

Lineage open_lineage(const Workspace& workspace, const Strings& subjects) {
  for (const std::string& subject : subjects) {
    resolve_registered(workspace, subject);
  }
  std::optional<Lineage> lineage = Lineage::open(workspace.lineage_file());
  if (!lineage) {
    throw failure("nothing has been built in this workspace yet");
  }
  return std::move(*lineage);
}

Strings recorded_labels(const Workspace& workspace, Lineage& lineage, const std::string& text) {
  const std::string label = workspace.parse_label(text).label.text();
  if (lineage.last_run(label) || lineage.present_run(label)) {
    return {label};
  }
  Strings members = lineage.labels(label + "[");
  if (!std::ranges::all_of(members, names_share)) {
    std::erase_if(members, names_share);
  }
  if (members.empty()) {
    throw failure(printable(label) + " has no recorded run",
                  printable(spelling_hint(label, lineage.labels())));
  }
  return members;
}

RunNumbers look_up_runs(const Workspace& workspace, Lineage& lineage, const std::string& text,
                        Prefer prefer) {
  if (const std::string id = resolve_registered(workspace, text); id != text) {
    return {lineage.run_with_id(id).value()};
  }
  if (!looks_like_label(text)) {
    if (const std::optional<RunNumber> run = lineage.find_run(text)) {
      return {*run};
    }
    if (text.empty() || text.find_first_not_of("0123456789abcdef") != std::string::npos) {
      const std::string hint =
          spelling_hint(text, lineage.database().column<std::string>("SELECT name FROM tag"));
      throw usage_error(
          quote(text) + " is neither a label nor a run's number or tag",
          hint.empty() ? "a label looks like //package:name, or :name for this folder's" : hint);
    }
    throw failure("there is no run " + text, "`mlbuild runs` lists them");
  }
  RunNumbers runs;
  Strings labels = recorded_labels(workspace, lineage, text);
  // A matrix stands for the members that it has now.
  const auto has_no_outputs = [&](const std::string& label) { return !lineage.present_run(label); };
  if (prefer == Prefer::PresentOutputs && !std::ranges::all_of(labels, has_no_outputs)) {
    std::erase_if(labels, has_no_outputs);
  }
  for (const std::string& label : labels) {
    const std::optional<RunNumber> last = lineage.last_run(label);
    const std::optional<RunNumber> present = lineage.present_run(label);
    if (present && (!last || prefer == Prefer::PresentOutputs)) {
      runs.push_back(*present);
    } else if (last) {
      runs.push_back(*last);
    }
  }
  if (runs.empty()) {
    throw failure(printable(text) + " has no recorded run");
  }
  return runs;
}

RunNumber look_up_run(const Workspace& workspace, Lineage& lineage, const std::string& text, Prefer prefer) {
  const RunNumbers runs = look_up_runs(workspace, lineage, text, prefer);
  if (runs.size() > 1) {
    throw usage_error(fmt::format("{} stands for {} targets", printable(text), runs.size()),
                      "name one, such as " + printable(shell_word(lineage.summary(runs[0]).record.label)));
  }
  return runs[0];
}

int64_t look_up_build(Lineage& lineage, const std::string& text) {
  if (text.find_first_not_of("0123456789") != std::string::npos) {
    throw usage_error(quote(text) + " is not a build's number");
  }
  const std::optional<int64_t> build =
      text.empty() ? lineage.database().value<int64_t>(
                         "SELECT number FROM build ORDER BY status = 'running' DESC, number DESC")
                   : lineage.database().value<int64_t>("SELECT number FROM build WHERE number = ?", {text});
  if (!build) {
    throw failure("there is no build " + text);
  }
  return *build;
}

std::vector<int64_t> look_up_builds(Lineage& lineage, const Strings& texts) {
  std::vector<int64_t> builds = transformed(texts, [&](const std::string& text) {
    return text.empty() ? throw usage_error("\"\" is not a build's number") : look_up_build(lineage, text);
  });
  sort_unique(builds);
  return builds;
}

bool names_file(Lineage& lineage, const std::string& text) {
  const bool is_number = !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
  return !looks_like_label(text) && !lineage.tagged_run(text) &&
         (status_of(text).exists() || !(is_number || Registry::is_reference(text) || lineage.find_run(text)));
}

std::vector<Sighting> look_up_makers(const Workspace& workspace, Lineage& lineage, const std::string& path) {
  const Sample sample = read_sample(path);
  std::vector<Sighting> makers = find_makers(lineage, sample);
  if (makers.empty()) {
    std::string hint = sample.is_folder ? "a folder must match as a whole; try a file inside it"
                       : workspace.cache.remote.empty() ? ""
                                                        : "`mlbuild sync` brings in the team's runs";
    if (!find_readers(lineage, sample).empty()) {
      hint = "runs did read it; `mlbuild lineage --downstream` shows what was made from it";
    }
    throw failure("no recorded run made the content of " + printable(path), hint);
  }
  prefer_owner(workspace, lineage, path, makers);
  return makers;
}

RunNumber look_up_maker(const Workspace& workspace, Lineage& lineage, const std::string& text) {
  const RunNumber run = names_file(lineage, text)
                            ? look_up_makers(workspace, lineage, text)[0].run
                            : look_up_run(workspace, lineage, text, Prefer::PresentOutputs);
  const RunRecord record = lineage.run(run).record;
  if (const Fact* checked = find_named(record.facts, "check_of")) {
    throw failure(fmt::format("run {} was a --check, so it made nothing", run),
                  "it checked run " + printable(checked->value));
  }
  if (record.status != RunStatus::Done) {
    throw failure(fmt::format("run {} is {}, so it made nothing", run, name_of(record.status)));
  }
  return run;
}

BlobReader small_blob_reader(const Workspace& workspace) {
  return std::bind_front(read_small_blob, StoreLayout(workspace.store_folder()));
}

}  // namespace mlbuild::cli
