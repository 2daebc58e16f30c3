#include <fmt/format.h>

#include <cstdio>

#include "base/path.h"
#include "cli/command.h"
#include "cli/run_json.h"
#include "cli/run_lookup.h"
#include "lineage/run_search.h"
#include "os/files.h"
#include "os/interrupt.h"
#include "store/layout.h"

namespace mlbuild::cli {
namespace {

RunNumber choose_run(const Workspace& workspace, Lineage& lineage, const Strings& operands) {
  if (!operands.empty()) {
    return look_up_run(workspace, lineage, operands[0], Prefer::LastRun);
  }
  const RunNumbers latest = search_runs(lineage, {.limit = 1});
  if (latest.empty()) {
    throw failure("no step has run in this workspace yet");
  }
  return latest[0];
}

/// Gives `sink` what the run has printed, and with `follow` all that it goes on to print.
/// Says whether there is a log file.
bool read_log(Lineage& lineage, RunNumber run, const std::string& path, bool follow, const ByteSink& sink) {
  Descriptor log;
  while (true) {
    // The status comes first, so that the last read is after the last write.
    lineage.look_for_dead_builds();
    const bool more_to_come = follow && lineage.status(run) == "running";
    if (!log && status_of(path).exists()) {
      log = open_file(path, O_RDONLY);
    }
    if (log) {
      read_chunks(log, path, sink);
    }
    if (!more_to_come) {
      return static_cast<bool>(log);
    }
    interruptible_sleep(0.1);
  }
}

int run_logs(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  Lineage lineage = open_lineage(workspace);
  const RunNumber number = choose_run(workspace, lineage, arguments.operands);
  std::string text;
  const ByteSink sink = [&](std::string_view bytes) {
    if (arguments.json()) {
      text += bytes;
    } else {
      fwrite(bytes.data(), 1, bytes.size(), stdout);
      fflush(stdout);
    }
  };
  const std::string path =
      join_path(workspace.log_folder(), file_name(lineage.summary(number).record.result.run));
  bool found = read_log(lineage, number, path, arguments.has("--follow"), sink);
  const StoredRun run = lineage.summary(number);
  const std::string name = fmt::format("run {} of {}", number, printable(run.record.label));
  const Digest& stored = run.record.result.log;
  if (!found && stored && stored != Digest::of("")) {
    // A run from another checkout left its log in the store.
    const std::optional<std::string> log =
        read_checked(StoreLayout(workspace.store_folder()).blob(stored), stored);
    if (!log) {
      throw failure(fmt::format("the log of {} is no longer kept", name));
    }
    sink(*log);
    found = true;
  }
  if (arguments.json()) {
    print_json({{"ok", true}, {"run", run_summary_json(run)}, {"log", text}});
  } else if (!found) {
    fmt::print(stderr, "{} printed nothing\n", name);
  }
  return 0;
}

}  // namespace

CommandSpec logs_command() {
  return {
      .name = "logs",
      .summary = "Show what a run printed; by default, the latest run",
      .operands = "[LABEL|RUN]",
      .most_operands = 1,
      .options = {{"-f,--follow", "", "Keep showing its output until it ends"}},
      .examples = {"mlbuild logs //models:fashion_train", "mlbuild logs -f", "mlbuild logs 12"},
      .run = run_logs,
  };
}

}  // namespace mlbuild::cli
