#include "store/fsck.h"

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/data_access.h"
#include "cli/json_output.h"
#include "cli/layout.h"
#include "lineage/check.h"
#include "os/interrupt.h"
#include "registry/version_check.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

/// Checks the store and the versions that it keeps. Returns how many of those are not whole.
size_t check(const Workspace& workspace, bool repair, FsckReport& report) {
  report = check_store(StoreLayout(workspace.store_folder()), repair);
  if (report.kept.empty()) {
    return 0;
  }
  DataAccess access(workspace);
  const auto check_kept = [&](const std::vector<KeptVersion>& kept, bool repairs) {
    return check_versions(kept, workspace, access.store, access.shared, access.versions, repairs);
  };
  const Strings problems = check_kept(report.kept, false);
  if (repair) {
    check_kept(report.kept, true);
  }
  report.problems.insert(report.problems.end(), problems.begin(), problems.end());
  return problems.size();
}

int fsck(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const bool repair = arguments.has("--repair");
  catch_interrupts();
  FsckReport report;
  size_t broken_versions = check(workspace, repair, report);
  const size_t store_problems = report.problems.size();
  bool store_sound = store_problems == 0;
  if (repair && !store_sound) {
    FsckReport after;
    broken_versions = check(workspace, false, after);
    store_sound = after.problems.empty();
  }
  report.problems.insert(report.problems.end(), report.read_errors.begin(), report.read_errors.end());
  const std::string lineage_problem = check_lineage(workspace.lineage_file());
  if (!lineage_problem.empty()) {
    report.problems.push_back("the lineage database, which is never changed here: " + lineage_problem);
  }
  const bool ok = store_sound && report.read_errors.empty() && lineage_problem.empty();

  if (arguments.json()) {
    print_json({{"ok", ok},
                {"blobs", report.blobs},
                {"results", report.results},
                {"problems", report.problems},
                {"repaired", store_sound ? store_problems : 0}});
    return ok ? 0 : 1;
  }
  for (const std::string& problem : report.problems) {
    print_wrapped(problem);
  }
  print_wrapped(
      fmt::format("{} and {}: {}", counted(report.blobs, "file"), counted(report.results, "result"),
                  report.problems.empty() ? "no damage" : counted(report.problems.size(), "problem")));
  if (store_problems > 0 && store_sound) {
    print_wrapped("removed what was damaged, or restored it; its steps run again when they are needed");
  } else if (repair && broken_versions > 0) {
    print_wrapped(
        "a version that is not whole stays as it is; push it from a machine that has it, or give up one of "
        "data with `mlbuild data free --force`");
  } else if (store_problems > 0) {
    print_wrapped(
        "`mlbuild fsck --repair` removes what is damaged, if it may write to the store, and restores the "
        "files of versions from the workspace and the shared cache");
  }
  if (!report.read_errors.empty()) {
    print_wrapped(
        "a file that cannot be read may be sound, so it is left; mend the cause, or remove it by hand");
  }
  return ok ? 0 : 1;
}

}  // namespace

CommandSpec fsck_command() {
  return {"fsck",
          "Verify the store and the lineage",
          "",
          0,
          0,
          {{"--repair", "", "Restore or remove what is damaged"}},
          {"mlbuild fsck", "mlbuild fsck --repair"},
          fsck};
}

}  // namespace mlbuild::cli
