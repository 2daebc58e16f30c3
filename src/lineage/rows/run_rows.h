#pragma once

#include <cstdint>
#include <string>

#include "action/run_progress.h"
#include "action/run_record.h"
#include "os/libraries/sqlite.h"

// Writes runs into their tables, within the caller's transaction. Two builds may bring the same run, in
// either order: the one that made it has the last word.
namespace mlbuild {

/// The build that makes runs.
struct RunOwner {
  int64_t build = 0;
  std::string experiment;
};

void write_started_run(sqlite::Database& database, const RunOwner& owner, const RunRecord& record);
/// The run's end replaces its metrics and their history.
void write_run_progress(sqlite::Database& database, const std::string& id, const RunProgress& progress);
void write_ended_run(sqlite::Database& database, const RunOwner& owner, const RunDetails& details);

/// A run that came with a cached result. If its end was never recorded here, this completes it.
/// Says whether there was anything to write.
bool write_found_run(sqlite::Database& database, const RunDetails& details);

/// A run that only `sync` had brought has been a hit here. Says no for any other.
bool adopt_synced_run(sqlite::Database& database, const RunDetails& details);

/// A run from the team's list, with its use of the machine and the times of its steps. One that was made here
/// is left as it is. Says whether it is new.
bool write_synced_run(sqlite::Database& database, const RunDetails& details, const std::string& experiment,
                      const RunProgress& measured);

}  // namespace mlbuild
