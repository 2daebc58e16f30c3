#pragma once

#include "action/run_record.h"
#include "os/libraries/sqlite.h"

// The rows of the table `build`.
namespace mlbuild {

struct BuildStart {
  std::string command;  ///< As typed, quoted for a shell.
  std::string experiment;
  int64_t started_ms = 0;
  int64_t number = 0;  ///< Of a detached build, which has its row already.
  std::string team;    ///< Whose list its runs are queued for; empty for none.
};

/// Returns its number.
int64_t add_build(sqlite::Database& database, const BuildStart& start, RunStatus status);

/// Says no, and changes nothing, unless its recorded status is `from`. So of two commands that start, resume
/// or cancel one build, only one does.
bool change_build_status(sqlite::Database& database, int64_t build, RunStatus from, RunStatus to);

/// Record as lost the runs of a build that have not ended; and the build too, if it has not.
void give_up_runs(sqlite::Database& database, int64_t build);
void give_up_build(sqlite::Database& database, int64_t build);

/// The builds that are recorded as running, which may have died since.
std::vector<int64_t> running_builds(sqlite::Database& database);

BuildStart read_build_start(sqlite::Database& database, int64_t build);

}  // namespace mlbuild
