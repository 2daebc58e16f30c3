#include <fmt/format.h>

#include <unistd.h>
#include <cstdio>

#include "base/path.h"
#include "cli/building/detach.h"
#include "cli/command.h"
#include "cli/output/run_json.h"
#include "cli/run_lookup.h"
#include "cli/team_access.h"
#include "lineage/run_search.h"
#include "os/fs/files.h"
#include "os/process/interrupt.h"
#include "store/layout.h"

namespace mlbuild::cli {
namespace {

RunNumber choose_run(const Workspace& workspace, Lineage& lineage, const Strings& operands) {
  if (!operands.empty()) {
    return look_up_run(workspace, lineage, operands[0], Prefer::LastRun);
  }
  const auto own =
      lineage.database().value<RunNumber>("SELECT number FROM run WHERE build IS NOT 0 ORDER BY number DESC");
  const RunNumbers latest = search_runs(lineage, {.limit = 1});
  if (latest.empty()) {
    throw failure("no step has run in this workspace yet");
  }
  return own && *own < latest[0] ? *own : latest[0];
}

/// The one that --build names; or, to follow with nothing named, a detached build that is running.
std::optional<int64_t> choose_build(const Workspace& workspace, Lineage& lineage,
                                    const Arguments& arguments) {
  if (const std::optional<std::string> named = arguments.value("--build")) {
    return look_up_build(lineage, *named);
  }
  if (!arguments.operands.empty() || !arguments.has("--follow")) {
    return std::nullopt;
  }
  const int64_t build = look_up_build(lineage, "");
  return is_under_way(lineage.build_status(build).value()) &&
                 status_of(build_log_path(workspace, build)).exists()
             ? std::optional(build)
             : std::nullopt;
}

/// Gives `sink` what the run has printed, and with `follow` all that it goes on to print.
/// Says whether there is a log file.
bool read_log(Lineage& lineage, const std::function<RunStatus()>& status, const std::string& path,
              bool follow, const ByteSink& sink) {
  Descriptor log;
  while (true) {
    // The status comes first, so that the last read is after the last write.
    lineage.look_for_dead_builds();
    const bool more_to_come = follow && is_under_way(status());
    if (!log && status_of(path).exists()) {
      log = open_file(path, O_RDONLY);
    }
    if (log) {
      read_chunks(log, path, sink);
    }
    // A log that passes its limit is replaced by a shorter one, which ends as the old one did.
    if (const FileStatus now = status_of(path); log && now.exists() && now.inode != status_of(log).inode) {
      log = open_file(path, O_RDONLY);
      lseek(log.get(), 0, SEEK_END);
    }
    if (!more_to_come) {
      return static_cast<bool>(log);
    }
    interruptible_sleep(0.1);
  }
}

int run_logs(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  Lineage lineage = open_lineage(workspace, arguments.operands);

  std::string text;
  const ByteSink sink = [&](std::string_view bytes) {
    if (arguments.json()) {
      text += bytes;
    } else {
      fwrite(bytes.data(), 1, bytes.size(), stdout);
      fflush(stdout);
    }
  };
  if (const std::optional<int64_t> build = choose_build(workspace, lineage, arguments)) {
    if (!read_log(
            lineage, [&] { return lineage.build_status(*build).value(); }, build_log_path(workspace, *build),
            arguments.has("--follow"), sink)) {
      throw failure(fmt::format("build {} was not detached, so only its runs have logs", *build),
                    fmt::format("`mlbuild runs --build {}` lists them", *build));
    }
    if (arguments.json()) {
      print_json({{"ok", true},
                  {"build", *build},
                  {"status", name_of(lineage.build_status(*build).value())},
                  {"log", text}});
    }
    return 0;
  }
  const RunNumber number = choose_run(workspace, lineage, arguments.operands);
  const std::string path =
      join_path(workspace.log_folder(), file_name(lineage.summary(number).record.result.run));
  bool found =
      read_log(lineage, [&] { return lineage.status(number); }, path, arguments.has("--follow"), sink);
  const StoredRun run = lineage.summary(number);
  const std::string name = fmt::format("run {} of {}", number, printable(run.record.label));
  const Digest& stored = run.record.result.log;
  if (!found && stored && stored != Digest::of("")) {
    fetch_run_file(workspace, number, stored);
    const std::optional<std::string> log =
        read_checked(StoreLayout(workspace.store_folder()).blob(stored), stored);
    if (!log) {
      throw failure(fmt::format("the log of {} is no longer kept", name),
                    run.build == 0 ? "`mlbuild sync --again`, where it ran, sends it anew" : "");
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
      .options = {{"-f,--follow", "", "Keep showing its output until it ends"},
                  {"--build", "N", "Show all that a detached build printed instead"}},
      .examples = {"mlbuild logs //models:fashion_train", "mlbuild logs -f", "mlbuild logs 12"},
      .run = run_logs,
  };
}

}  // namespace mlbuild::cli
