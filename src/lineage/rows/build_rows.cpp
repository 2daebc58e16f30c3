#include "lineage/rows/build_rows.h"

#include "base/clock.h"

namespace mlbuild {

int64_t add_build(sqlite::Database& database, const BuildStart& start, RunStatus status) {
  database.run("INSERT INTO build (command, experiment, status, started_ms) VALUES (?, nullif(?, ''), ?, ?)",
               {start.command, start.experiment, name_of(status), start.started_ms});
  return database.last_inserted_row();
}

bool change_build_status(sqlite::Database& database, int64_t build, RunStatus from, RunStatus to) {
  database.run(
      "UPDATE build SET status = ?1, started_ms = iif(?1 = 'running', ?2, started_ms), "
      "ended_ms = iif(?1 IN ('failed', 'cancelled'), ?2, NULL) WHERE number = ?3 AND status = ?4",
      {name_of(to), unix_milliseconds(), build, name_of(from)});
  return database.value<int64_t>("SELECT changes()") == 1;
}

void give_up_runs(sqlite::Database& database, int64_t build) {
  database.run("UPDATE run SET status = 'lost' WHERE status IN ('queued', 'running') AND build = ?", {build});
}

void give_up_build(sqlite::Database& database, int64_t build) {
  database.run("UPDATE build SET status = 'lost' WHERE number = ? AND status IN ('queued', 'running')",
               {build});
  give_up_runs(database, build);
}

std::vector<int64_t> running_builds(sqlite::Database& database) {
  return database.column<int64_t>("SELECT number FROM build WHERE status = 'running'");
}

BuildStart read_build_start(sqlite::Database& database, int64_t build) {
  BuildStart start{.number = build};
  database.query("SELECT command, experiment, started_ms FROM build WHERE number = ?", {build})
      .next(start.command, start.experiment, start.started_ms);
  return start;
}

}  // namespace mlbuild
