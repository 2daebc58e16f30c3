#include <fmt/format.h>

#include "base/first_few.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/team_access.h"
#include "lineage/rows/team_rows.h"
#include "lineage/schema.h"
#include "os/process/interrupt.h"
#include "team/sender.h"
#include "team/team_record.h"

namespace mlbuild::cli {
namespace {

size_t send_own_runs(RegistryAccess& access, bool with_earlier) {
  const Workspace& workspace = access.workspace;
  if (with_earlier) {
    sqlite::Database database = open_lineage_to_write(workspace.lineage_file());
    sqlite::Transaction transaction(database, sqlite::Transaction::Mode::Write);
    queue_own_runs(database, team::name_to_queue_for(workspace));
    transaction.commit();
  }
  size_t sent = 0;
  // Someone who may only read the cache has synced all the same.
  if (!access.shared.attempt(true,
                             [&] { sent = team::send_waiting(workspace, access.store, access.shared); }) &&
      with_earlier) {
    throw_if_interrupted();
    throw access.unwritable_cache_error();
  }
  return sent;
}

int run_sync(const Arguments& arguments) {
  constexpr size_t kMostNotes = 20;
  const Workspace workspace = Workspace::find();
  if (workspace.cache.remote.empty()) {
    throw failure("there is no shared cache to sync with", "set `remote` under [cache] in workspace.toml");
  }
  catch_interrupts();
  RegistryAccess access(workspace);
  const team::Receipt receipt = receive_team_runs(access, arguments.has("--again"));
  const size_t sent = send_own_runs(access, arguments.has("--send-all"));
  throw_if_interrupted();
  for (const std::string& fault : shortened(receipt.faults, kMostNotes)) {
    print_notice("warning: passed over: " + fault);
  }
  if (!receipt.faults.empty()) {
    print_notice("  `mlbuild sync --again`, in the checkout that made a run, sends it anew");
  }
  for (const std::string& note : shortened(receipt.taken_tags, kMostNotes)) {
    print_notice("note: " + note);
  }
  Strings done;
  if (receipt.runs > 0) {
    done.push_back("brought in " + counted(receipt.runs, "run"));
  }
  if (receipt.annotations > 0) {
    done.push_back(fmt::format("{}{} to tags and notes", done.empty() ? "brought in " : "",
                               counted(receipt.annotations, "change")));
  }
  if (sent > 0) {
    done.push_back("sent " + counted(sent, "run"));
  }
  print_answer(arguments.json(),
               {{"ok", true},
                {"runs", receipt.runs},
                {"annotations", receipt.annotations},
                {"sent", sent},
                {"passed_over", receipt.faults}},
               !done.empty()      ? join(done, "; ")
               : receipt.is_empty ? empty_list_text(workspace)
                                  : "nothing is new");
  return 0;
}

}  // namespace

CommandSpec sync_command() {
  return {
      .name = "sync",
      .summary = "Bring in the team's runs from the shared cache",
      .options = {{"--send-all", "", "Also send the runs made without a writable cache"},
                  {"--again", "", "Read all again, and send anew what the cache has lost"}},
      .examples = {"mlbuild sync && mlbuild runs --user ci"},
      .run = run_sync,
      .details = "Builds send their runs by themselves. This sends only those that could not go then.",
  };
}

}  // namespace mlbuild::cli
