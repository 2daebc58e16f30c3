#include <fmt/format.h>

#include "action/credentials.h"
#include "apply/plan.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/output/run_json.h"
#include "cli/output/run_text.h"
#include "cli/run_lookup.h"
#include "cli/team_access.h"
#include "store/privacy.h"
#include "store/tagged_runs.h"

// The commands `tag` and `note`.
namespace mlbuild::cli {
namespace {

int list_annotated(const Workspace& workspace, const Arguments& arguments, const std::string& table) {
  std::optional<Lineage> lineage = Lineage::open(workspace.lineage_file());
  const std::string sql =
      fmt::format("SELECT number FROM run WHERE id IN (SELECT run FROM {}) ORDER BY 1 DESC", table);
  const std::vector<StoredRun> runs =
      transformed(lineage ? lineage->database().column<RunNumber>(sql) : RunNumbers(),
                  [&](RunNumber run) { return lineage->summary(run); });
  std::vector<Strings> rows{{"RUN", "TARGET", "TAGS", "NOTE"}};
  for (const StoredRun& run : runs) {
    rows.push_back(
        {std::to_string(run.number), printable(run.record.label), join(run.tags, " "), printable(run.note)});
  }
  print_verbatim(arguments.json(), {{"ok", true}, {"runs", transformed(runs, run_summary_json)}},
                 runs.empty() ? fmt::format("no run has a {}\n", table) : table_text(rows, width_of(stdout)));
  return 0;
}

/// A checkout is known by when its first build began, which stays true if it is moved.
std::string name_in_store(Lineage& lineage, RunNumber run, const std::string& tag) {
  const int64_t checkout =
      lineage.database().value<int64_t>("SELECT started_ms FROM build ORDER BY number").value_or(0);
  return fmt::format("{}-{}-{}", checkout, lineage.summary(run).record.result.run, tag);
}

int remove_tag(const Workspace& workspace, const Arguments& arguments) {
  const std::string& name = arguments.operands[0];
  Lineage lineage = open_lineage(workspace);
  const std::optional<RunNumber> run = lineage.tagged_run(name);
  if (!run) {
    throw failure("there is no tag " + quote(name), "`mlbuild tag` lists them");
  }
  annotate(workspace, {Annotation::Kind::Untag, lineage.summary(*run).record.result.run, name});
  release_tagged(StoreLayout(workspace.store_folder()), name_in_store(lineage, *run, name));
  print_answer(arguments.json(), {{"ok", true}, {"tag", name}, {"run", nullptr}, {"previous", *run}},
               fmt::format("removed the tag {} from run {}", name, *run));
  return 0;
}

int run_tag(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const Strings& operands = arguments.operands;
  if (arguments.has("--remove") ? operands.size() != 1 : operands.size() == 1) {
    throw usage_error("tag takes RUN NAME, or --remove NAME", "for example: mlbuild tag 12 best");
  }
  if (operands.size() < 2) {
    return operands.empty() ? list_annotated(workspace, arguments, "tag") : remove_tag(workspace, arguments);
  }
  const Strings names(operands.begin() + 1, operands.end());
  std::ranges::for_each(names, check_tag_name);
  Lineage lineage = open_lineage(workspace, {operands[0]});
  const RunNumber run = look_up_run(workspace, lineage, operands[0], Prefer::PresentOutputs);
  if (is_under_way(lineage.status(run))) {
    throw failure(fmt::format("run {} has not ended, so its files are not known yet", run),
                  "tag it when it has");
  }
  const StoreLayout layout(workspace.store_folder());
  const std::vector<RunRecord> records = apply::runs_behind(lineage, run);
  Json moved = Json::object();
  Strings lines;
  for (const std::string& name : names) {
    const RunNumber previous = lineage.tagged_run(name).value_or(run);
    keep_tagged(layout, name_in_store(lineage, run, name), records);
    annotate(workspace, {Annotation::Kind::Tag, records[0].result.run, name});
    lines.push_back(fmt::format("{} names run {} of {}", name, run, printable(records[0].label)));
    if (previous != run) {
      release_tagged(layout, name_in_store(lineage, previous, name));
      moved[name] = previous;
      lines.back() += fmt::format(", and no longer run {}", previous);
    }
  }
  const auto is_stored = [&](const MadeOutput& output) {
    return status_of(layout.blob(output.content.digest)).exists();
  };
  if (!std::ranges::all_of(records[0].result.outputs, is_stored)) {
    print_notice(fmt::format(
        "note: the outputs of run {} are not in this store; the tag keeps them if they come back", run));
  }
  print_answer(arguments.json(), {{"ok", true}, {"tags", names}, {"run", run}, {"moved_from", moved}},
               join(lines, "\n"));
  return 0;
}

/// The user's credentials, and those of the run and of the workspace's .env.
Secrets secrets_near(const RunRecord& record, const Workspace& workspace) {
  RegistryAccess access(workspace);
  Privacy privacy(workspace, access.store);
  std::vector<PrivateFile> files = privacy.private_settings(record);
  files.push_back({".env"});
  Secrets secrets = privacy.secrets_of(record, files);
  std::ranges::move(credential_variables(workspace.variables.all()), std::back_inserter(secrets));
  return secrets;
}

int run_note(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const Strings& operands = arguments.operands;
  if (arguments.has("--remove") && operands.size() != 1) {
    throw usage_error("--remove takes a run, and no text", "for example: mlbuild note --remove 12");
  }
  if (operands.empty()) {
    return list_annotated(workspace, arguments, "note");
  }
  Lineage lineage = open_lineage(workspace, {operands[0]});
  const StoredRun run = lineage.summary(look_up_run(workspace, lineage, operands[0], Prefer::PresentOutputs));
  const std::string& id = run.record.result.run;
  if (operands.size() == 1 && run.note.empty()) {
    throw failure(fmt::format("run {} has no note", run.number));
  }
  if (operands.size() == 1 && !arguments.has("--remove")) {
    print_verbatim(arguments.json(), {{"ok", true}, {"run", run.number}, {"note", run.note}},
                   join(transformed(split(run.note, '\n'), printable), "\n") + "\n");
    return 0;
  }
  const std::string text =
      operands.size() == 2 ? Masker(secrets_near(lineage.run(run.number).record, workspace)).text(operands[1])
                           : "";
  if (operands.size() == 2 && trim(text).empty()) {
    throw usage_error("the note is empty", "--remove takes a note away");
  }
  annotate(workspace, {Annotation::Kind::Note, id, text, digests_of_lines(run.note)});
  const auto or_null = [](const std::string& value) { return value.empty() ? Json() : Json(value); };
  print_answer(arguments.json(),
               {{"ok", true}, {"run", run.number}, {"note", or_null(text)}, {"previous", or_null(run.note)}},
               fmt::format("{} the note of run {}{}", text.empty() ? "removed" : "wrote", run.number,
                           run.note.empty() ? "" : ", which was " + printable(quote(run.note))));
  return 0;
}

}  // namespace

CommandSpec tag_command() {
  return {
      .name = "tag",
      .summary = "Name a run, and keep its files from gc",
      .operands = "[RUN] [NAME...]",
      .options = {{"--remove", "", "Remove the tag NAME"}},
      .examples = {"mlbuild tag 12 best", "mlbuild tag", "mlbuild tag --remove best"},
      .run = run_tag,
      .details =
          "A tag stands for its run wherever a command takes one. It keeps the files of the runs upstream "
          "too. A tag that names another run is moved. Without operands, mlbuild lists the tags.",
  };
}

CommandSpec note_command() {
  return {
      .name = "note",
      .summary = "Write a note on a run",
      .operands = "[RUN] [TEXT]",
      .options = {{"--remove", "", "Remove the run's note"}},
      .examples = {"mlbuild note 12 'diverges after epoch 3'", "mlbuild note 12", "mlbuild note"},
      .run = run_note,
      .details =
          "A run has one note, which a new text replaces. Without a text, mlbuild shows the note; without a "
          "run, it lists them all.",
  };
}

}  // namespace mlbuild::cli
