#include <fmt/format.h>

#include "base/path.h"
#include "cli/commands.h"
#include "cli/copied_files.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/registry_access.h"
#include "cli/run_lookup.h"
#include "os/fs/draft.h"
#include "os/process/interrupt.h"
#include "store/run_folders.h"
#include "worker/outputs/leftovers.h"
#include "workspace/usual_place.h"

namespace mlbuild::cli {
namespace {

/// Those of a run's other nodes and earlier starts go into folders that are named after them.
std::vector<Leftover> leftovers_of(const Workspace& workspace, const RunRecord& record) {
  const std::string& run = record.result.run;
  const std::string package = record.action ? record.action->package : "";
  std::vector<Leftover> all;
  for (const std::string& folder : find_run_folders(StoreLayout(workspace.store_folder()), run)) {
    const std::string_view name = file_name(folder);
    const std::string_view suffix = name.substr(std::min(name.find('-'), name.size() - 1) + 1);
    for (const Leftover& leftover : kept_leftovers(folder, package, record.result.outputs)) {
      all.push_back({leftover.path, join_path(suffix, leftover.place)});
    }
  }
  return all;
}

bool is_unfinished_with_leftovers(const Workspace& workspace, Lineage& lineage, RunNumber run) {
  const RunStatus status = lineage.status(run);
  return status != RunStatus::Done && !is_under_way(status) &&
         !leftovers_of(workspace, lineage.summary(run).record).empty();
}

/// For a label: the run behind its outputs, or else its latest failed run that left something.
RunNumber choose_run(const Workspace& workspace, Lineage& lineage, const std::string& text) {
  const RunNumber chosen = look_up_run(workspace, lineage, text, Prefer::PresentOutputs);
  if (!looks_like_label(text)) {
    return chosen;
  }
  const bool is_done = lineage.status(chosen) == RunStatus::Done;
  for (std::optional<RunNumber> run = look_up_run(workspace, lineage, text, Prefer::LastRun);
       run && (!is_done || *run > chosen); run = lineage.previous_run(*run)) {
    if (!is_unfinished_with_leftovers(workspace, lineage, *run)) {
      continue;
    }
    if (!is_done) {
      return *run;
    }
    print_notice(
        fmt::format("note: the later run {0} did not finish; `mlbuild get {0}` gives what it wrote", *run));
    break;
  }
  return chosen;
}

void copy_out(const Leftover& leftover, const std::string& draft) {
  throw_if_interrupted();
  const std::string path = join_path(draft, leftover.place);
  make_folders(std::string(parent_path(path)));
  if (const FileStatus status = link_status_of(leftover.path); status.is_link()) {
    make_link(read_link(leftover.path), path);
  } else {
    copy_file(leftover.path, path, (status.mode & ACCESSPERMS) | S_IWUSR);
  }
}

/// Brings them into the store, and says whether it could.
bool obtain_outputs(const RunRecord& record, const std::vector<MadeOutput>& outputs, RegistryAccess& access) {
  const bool is_whole = std::ranges::all_of(outputs, [&](const MadeOutput& output) {
    return access.store.has_content(output.content, usual_place(record, output, access.workspace)) ||
           access.shared.supply_output(record, output.content);
  });
  throw_if_interrupted();
  return is_whole;
}

Strings get_outputs(const StoredRun& run, const std::string& folder, RegistryAccess& access) {
  std::vector<MadeOutput> outputs = run.record.result.outputs;
  const bool has_rest = obtain_outputs(run.record, run.unnamed_outputs, access);
  if (!obtain_outputs(run.record, outputs, access) || (outputs.empty() && !has_rest)) {
    throw failure(fmt::format("the outputs of run {} are {}", run.number,
                              run.build != 0 ? "no longer stored" : "neither here nor in the shared cache"),
                  fmt::format("`mlbuild reproduce {} --to DIR` makes them again", run.number));
  }
  if (has_rest) {
    std::ranges::copy(run.unnamed_outputs, std::back_inserter(outputs));
  } else {
    print_notice(fmt::format("note: only the named outputs of run {} are still stored", run.number));
  }
  lay_out(outputs, access.store, folder);
  return transformed(outputs, &MadeOutput::path);
}

/// A run that no lineage here has, such as that of a failed `add`, is known by its folder alone.
std::optional<StoredRun> unrecorded_run(const Workspace& workspace, const std::string& text) {
  constexpr size_t kShortestId = 12;
  const bool is_id = text.size() >= kShortestId && is_name(text) &&
                     !find_run_folders(StoreLayout(workspace.store_folder()), text).empty();
  if (!is_id || (status_of(workspace.lineage_file()).exists() && open_lineage(workspace).find_run(text))) {
    return std::nullopt;
  }
  return StoredRun{.record = {.result = {.run = text}, .status = RunStatus::Failed}};
}

StoredRun recorded_run(const Workspace& workspace, const Strings& operands) {
  Lineage lineage = open_lineage(workspace, operands);
  return lineage.run(choose_run(workspace, lineage, operands[0]));
}

int get(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const std::optional<StoredRun> unrecorded = unrecorded_run(workspace, arguments.operands[0]);
  const StoredRun run = unrecorded ? *unrecorded : recorded_run(workspace, arguments.operands);
  const RunStatus status = run.record.status;
  const std::string id = unrecorded ? run.record.result.run : std::to_string(run.number);
  const std::string name = "run " + id + (unrecorded ? "" : " of " + printable(run.record.label));
  const std::string folder = arguments.value("--to").value_or("run-" + id);
  const std::vector<Leftover> leftovers =
      is_under_way(status) ? std::vector<Leftover>() : leftovers_of(workspace, run.record);
  if (leftovers.empty() && status != RunStatus::Done) {
    throw failure(fmt::format("{} is {}, and nothing of it is kept", name, name_of(status)),
                  is_under_way(status)            ? "wait for its end"
                  : run.build == 0 && !unrecorded ? "what an unfinished run wrote stays where it ran"
                                                  : "it wrote nothing, or gc has removed that");
  }
  if (leftovers.empty() && run.record.result.outputs.empty() && run.unnamed_outputs.empty()) {
    throw failure(name + " has no outputs");
  }
  catch_interrupts();
  RegistryAccess access(workspace);
  const Draft draft(access.store.scratch(), join_path(absolute_path(folder), "any"));
  make_folders(draft.path());
  Strings paths = status == RunStatus::Done ? get_outputs(run, draft.path(), access) : Strings();
  for (const Leftover& leftover : leftovers) {
    copy_out(leftover, draft.path());
  }
  CopiedFiles(workspace, access.store, absolute_path(folder)).take(draft.path(), run.record);
  for (const Leftover& leftover : leftovers) {
    if (const std::string top = leftover.place.substr(0, leftover.place.find('/')); !contains(paths, top)) {
      paths.push_back(top);
    }
  }
  if (arguments.json()) {
    print_json({{"ok", true},
                {"run", unrecorded ? Json() : Json(run.number)},
                {"status", name_of(status)},
                {"folder", absolute_path(folder)},
                {"paths", paths}});
  } else if (status != RunStatus::Done) {
    print_wrapped(fmt::format("what {} wrote is in {}", name, printable(folder)));
  } else {
    print_wrapped(fmt::format("the outputs of {}{} are in {}", name,
                              leftovers.empty() ? "" : ", and what else it wrote,", printable(folder)));
  }
  return 0;
}

/// Changes if a file below the folder is written, added or removed. With `protects`, they become read-only.
Digest stamp_of_copy(const std::string& path, bool protects) {
  const FileStatus status = link_status_of(path);
  if (protects && status.is_file()) {
    chmod(path.c_str(), status.mode & ACCESSPERMS & ~(S_IWUSR | S_IWGRP | S_IWOTH));
  }
  std::string stamp = status.is_folder() ? "" : fmt::format("{} {}", status.size, status.modified_ns);
  for (const FolderEntry& entry : status.is_folder() ? list_folder(path) : std::vector<FolderEntry>()) {
    // Importing a module from there writes this.
    if (entry.name != "__pycache__") {
      stamp += entry.name + stamp_of_copy(join_path(path, entry.name), protects).hex();
    }
  }
  return Digest::of(stamp);
}

/// A run's outputs never change, so one copy serves every later call. Those in mlbuild-out change with each
/// build.
int print_path(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const std::string& subject = arguments.operands[0];
  Lineage lineage = open_lineage(workspace, arguments.operands);
  const StoredRun run = lineage.run(look_up_run(workspace, lineage, subject, Prefer::PresentOutputs));
  if (run.record.status != RunStatus::Done) {
    throw failure(fmt::format("run {} is {}, so it has no outputs", run.number, name_of(run.record.status)));
  }
  const std::string folder = join_path(workspace.run_copies_folder(), file_name(run.record.result.run));
  make_folders(workspace.run_copies_folder());
  const FileLock lock = FileLock::acquire(folder + ".lock", 0, FileLock::Mode::Exclusive);
  if (try_read_file(folder + ".stamp") != stamp_of_copy(folder, false).hex()) {
    catch_interrupts();
    RegistryAccess access(workspace);
    if (resolve_registered(workspace, subject) != subject) {
      access.registry.obtain(subject);
    }
    const Draft draft(access.store.scratch(), folder);
    make_folders(draft.path());
    get_outputs(run, draft.path(), access);
    if (status_of(folder).exists()) {
      const std::string aside = join_path(workspace.state_folder(), "changed-copies/" + random_name(8));
      move_without_replacing(folder, aside);
      print_notice(
          fmt::format("note: the copy of run {} was changed, so it is made anew; the changed one is in {}",
                      run.number, printable(aside)));
    }
    write_file(folder + ".stamp", stamp_of_copy(draft.path(), true).hex());
    rename_file(draft.path(), folder);
  }
  print_verbatim(arguments.json(), {{"ok", true}, {"run", run.number}, {"folder", folder}}, folder + "\n");
  return 0;
}

}  // namespace

CommandSpec path_command() {
  return {
      .name = "path",
      .summary = "Print a lasting folder with a run's outputs",
      .operands = "RUN|LABEL|NAME@VERSION",
      .examples = {"ls \"$(mlbuild path best)\""},
      .run = print_path,
      .details =
          "The folder is a copy below .mlbuild/copies. It is there to be read, and `mlbuild clean` removes "
          "it.",
  };
}

CommandSpec get_command() {
  return {
      .name = "get",
      .summary = "Copy a run's outputs, and all else that it wrote, into a folder",
      .operands = "RUN|LABEL",
      .options = {{"--to", "DIR", "The folder; by default, run-NUMBER"}},
      .examples = {"mlbuild get 12 --to old-model", "mlbuild get //models:train --to rescued"},
      .run = get,
      .details =
          "Files that an earlier get wrote there are refreshed, unless you have edited them. Nothing else is "
          "overwritten.",
  };
}

}  // namespace mlbuild::cli
