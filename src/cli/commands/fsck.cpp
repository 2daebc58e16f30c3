#include "store/fsck.h"

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/data_access.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "lineage/check.h"
#include "os/process/interrupt.h"
#include "registry/version_check.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

/// Checks the store and the versions that it keeps. Returns how many of those are not whole.
size_t check(const Workspace& workspace, bool repair, FsckReport& report) {
  report = check_store(StoreLayout(workspace.store_folder()), repair);
  if (report.kept.empty() && workspace.tracked().empty()) {
    return 0;
  }
  DataAccess access(workspace);
  const auto check_kept = [&](Strings* repairs) {
    return check_versions(report.kept, workspace, access.store, access.shared, access.versions, repairs);
  };
  const Strings problems = check_kept(nullptr);
  if (repair) {
    check_kept(&report.repairs);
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
  const size_t found = report.problems.size();
  Strings left = report.problems;
  if (repair && found > 0) {
    FsckReport after;
    broken_versions = check(workspace, false, after);
    left = after.problems;
  }
  const bool store_sound = left.empty();
  Strings others = report.read_errors;
  if (const std::string problem = check_lineage(workspace.lineage_file()); !problem.empty()) {
    others.push_back("the lineage database, which is never changed here: " + problem);
  }
  report.problems.insert(report.problems.end(), others.begin(), others.end());
  left.insert(left.end(), others.begin(), others.end());
  const bool ok = left.empty();

  if (arguments.json()) {
    print_json({{"ok", ok},
                {"blobs", report.blobs},
                {"results", report.results},
                {"problems", report.problems},
                {"repaired", store_sound ? found : 0},
                {"repairs", report.repairs}});
    return ok ? 0 : 1;
  }
  for (const Strings* lines : {&report.repairs, &left}) {
    for (const std::string& line : *lines) {
      print_wrapped(line);
    }
  }
  print_wrapped(fmt::format("{} and {}: {}{}", counted(report.blobs, "file"),
                            counted(report.results, "result"),
                            ok ? "no damage" : counted(left.size(), "problem"),
                            report.repairs.empty() ? "" : " left after the repair"));
  if (repair && broken_versions > 0) {
    print_wrapped(
        "a version that is not whole stays as it is; push it from a machine that has it, or give up one of "
        "data with `mlbuild data free --force` and, if it is tracked, by deleting its file in mlbuild-data/");
  } else if (!store_sound) {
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
          {{"--repair", "", "Restore or remove what is damaged"}},
          {"mlbuild fsck", "mlbuild fsck --repair"},
          fsck};
}

}  // namespace mlbuild::cli
