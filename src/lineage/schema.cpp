#include "lineage/schema.h"

#include <fmt/format.h>

#include <array>

#include "base/path.h"
#include "lineage/locks.h"
#include "os/fs/files.h"
#include "os/machine.h"

namespace mlbuild {
namespace {

// Tables are private and singular. Views are plural, and promised to users in docs/reference/lineage.md.
// A run names others by id, not by number, as they may arrive later or never.
constexpr const char* kFormat1 = R"sql(
CREATE TABLE build (
  number INTEGER PRIMARY KEY, command TEXT NOT NULL, experiment TEXT, status TEXT NOT NULL,
  started_ms INTEGER NOT NULL, ended_ms INTEGER, ran INTEGER, cached INTEGER, failed INTEGER, skipped INTEGER);
CREATE INDEX build_running ON build (number) WHERE status = 'running';

CREATE TABLE run (
  number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, label TEXT NOT NULL, status TEXT NOT NULL,
  build INTEGER, experiment TEXT, started_ms INTEGER NOT NULL, seconds REAL);
CREATE INDEX run_by_label ON run (label);
CREATE INDEX run_running ON run (build) WHERE status IN ('queued', 'running');

CREATE TABLE run_detail (
  run INTEGER PRIMARY KEY, error TEXT, user TEXT, host TEXT, git_commit TEXT, git_branch TEXT, git_state TEXT,
  key TEXT, log TEXT, host_set TEXT, observed INTEGER NOT NULL, manifest TEXT NOT NULL);

CREATE TABLE reason (
  run INTEGER, position INTEGER, reason TEXT NOT NULL, PRIMARY KEY (run, position)) WITHOUT ROWID;

CREATE TABLE fact (
  run INTEGER, position INTEGER, name TEXT NOT NULL, value TEXT NOT NULL,
  PRIMARY KEY (run, position)) WITHOUT ROWID;

CREATE TABLE param (run INTEGER, name TEXT, json TEXT NOT NULL, value, PRIMARY KEY (run, name)) WITHOUT ROWID;
CREATE INDEX param_by_value ON param (name, value);

CREATE TABLE metric (
  run INTEGER, name TEXT, value REAL, step INTEGER, PRIMARY KEY (run, name)) WITHOUT ROWID;
CREATE INDEX metric_by_value ON metric (name, value);

CREATE TABLE metric_point (
  run INTEGER, position INTEGER, name TEXT NOT NULL, value REAL, step INTEGER,
  PRIMARY KEY (run, position)) WITHOUT ROWID;

CREATE TABLE input (
  run INTEGER, position INTEGER, role TEXT NOT NULL, name TEXT NOT NULL, origin TEXT NOT NULL,
  kind TEXT NOT NULL, digest TEXT, size INTEGER NOT NULL, producer TEXT,
  PRIMARY KEY (run, position)) WITHOUT ROWID;
CREATE INDEX input_by_digest ON input (digest);
CREATE INDEX input_by_producer ON input (producer) WHERE producer IS NOT NULL;

CREATE TABLE output (
  run INTEGER, position INTEGER, name TEXT NOT NULL, path TEXT NOT NULL,
  kind TEXT NOT NULL, digest TEXT, size INTEGER NOT NULL, PRIMARY KEY (run, position)) WITHOUT ROWID;
CREATE INDEX output_by_digest ON output (digest);

CREATE TABLE continuation (run INTEGER, earlier TEXT, PRIMARY KEY (run, earlier)) WITHOUT ROWID;
CREATE INDEX continuation_by_earlier ON continuation (earlier);

CREATE TABLE placement (label TEXT PRIMARY KEY, run TEXT NOT NULL) WITHOUT ROWID;

-- A folder is one encoded Tree. tree_file leads from half of a file's digest to the trees that may hold it.
CREATE TABLE tree (number INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, entries BLOB NOT NULL);
CREATE TABLE tree_file (short_digest INTEGER, tree INTEGER, PRIMARY KEY (short_digest, tree)) WITHOUT ROWID;

CREATE TABLE host_set (number INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE);
CREATE TABLE host_input (
  host_set INTEGER, position INTEGER, kind TEXT NOT NULL, name TEXT NOT NULL, detail TEXT NOT NULL, state TEXT,
  PRIMARY KEY (host_set, position)) WITHOUT ROWID;

CREATE VIEW builds AS
  SELECT number AS build, command, experiment, status,
         strftime('%Y-%m-%dT%H:%M:%SZ', started_ms / 1000, 'unixepoch') AS started,
         (ended_ms - started_ms) / 1000.0 AS seconds, ran, cached, failed, skipped
  FROM build;
CREATE VIEW runs AS
  SELECT number AS run, id, label, status, build, experiment,
         strftime('%Y-%m-%dT%H:%M:%SZ', started_ms / 1000, 'unixepoch') AS started,
         seconds, error, user, host, git_commit, git_branch, git_state, key
  FROM run LEFT JOIN run_detail ON run_detail.run = number;
CREATE VIEW targets AS SELECT placement.label, number AS run FROM placement JOIN run ON id = placement.run;
CREATE VIEW reasons AS SELECT run, reason FROM reason;
CREATE VIEW facts AS SELECT run, name, value FROM fact;
CREATE VIEW params AS SELECT run, name, value, json FROM param;
CREATE VIEW metrics AS SELECT run, name, value FROM metric;
CREATE VIEW metric_history AS SELECT run, position, name, step, value FROM metric_point;
CREATE VIEW inputs AS
  SELECT input.run, role, name, origin, kind, digest, size, number AS producer
  FROM input LEFT JOIN run ON id = input.producer;
CREATE VIEW outputs AS SELECT run, name, path, kind, digest, size FROM output;
CREATE VIEW host_inputs AS
  SELECT run, kind, name, detail, state
  FROM run_detail JOIN host_set ON digest = run_detail.host_set JOIN host_input ON host_input.host_set = number;
)sql";

// A database of format 1 may have these tables already.
constexpr const char* kFormat2 = R"sql(
CREATE TABLE IF NOT EXISTS run_action (run INTEGER PRIMARY KEY, action BLOB NOT NULL);

-- A large folder is the entries of several rows of `tree`, in order.
CREATE TABLE IF NOT EXISTS tree_part (
  whole TEXT, position INTEGER, part INTEGER NOT NULL, PRIMARY KEY (whole, position)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tree_part_by_part ON tree_part (part);
)sql";

constexpr const char* kFormat3 = R"sql(
-- The results that a build with an experiment found in the cache.
CREATE TABLE experiment_hit (experiment TEXT, run TEXT, PRIMARY KEY (experiment, run)) WITHOUT ROWID;

-- `teammate` is NULL for a tag that was set in this checkout.
CREATE TABLE tag (name TEXT PRIMARY KEY, run TEXT NOT NULL, teammate TEXT) WITHOUT ROWID;
CREATE INDEX tag_by_run ON tag (run);
CREATE TABLE note (run TEXT PRIMARY KEY, text TEXT NOT NULL) WITHOUT ROWID;
CREATE VIEW tags AS SELECT number AS run, name FROM tag JOIN run ON id = tag.run;
CREATE VIEW notes AS SELECT number AS run, text FROM note JOIN run ON id = note.run;

-- What a run used of its machine over time. `ms` counts from its start.
CREATE TABLE usage_point (
  run INTEGER, ms INTEGER, name TEXT, value REAL NOT NULL, PRIMARY KEY (run, ms, name)) WITHOUT ROWID;
CREATE VIEW usage_history AS SELECT run, ms / 1000.0 AS seconds, name, value FROM usage_point;

CREATE INDEX input_by_origin ON input (origin) WHERE producer IS NULL;

-- A long history once more, in a form that is quick to read: arrays of CurvePoint.
CREATE TABLE curve_part (run INTEGER, name TEXT, position INTEGER, points BLOB NOT NULL, UNIQUE (run, name, position));
-- When some of a metric's steps were seen. `ms` counts from the run's start.
CREATE TABLE step_time (run INTEGER, name TEXT, ms INTEGER, step INTEGER, PRIMARY KEY (run, name, ms)) WITHOUT ROWID;

-- A run that only `sync` has brought has build 0.
CREATE INDEX run_here_by_label ON run (label) WHERE build IS NOT 0;
DROP VIEW runs;
CREATE VIEW runs AS
  SELECT number AS run, id, label, status, nullif(build, 0) AS build, experiment,
         strftime('%Y-%m-%dT%H:%M:%SZ', started_ms / 1000, 'unixepoch') AS started,
         seconds, error, user, host, git_commit, git_branch, git_state, key
  FROM run LEFT JOIN run_detail ON run_detail.run = number;

-- A run or an annotation in the list of one shared cache; see TeamState. `files` is a list of SharedBlob.
CREATE TABLE team_entry (
  id TEXT NOT NULL, team TEXT NOT NULL, state TEXT NOT NULL, slot INTEGER, annotation BLOB, files BLOB,
  UNIQUE (id, team));
CREATE INDEX team_entry_open ON team_entry (team, state) WHERE state IN ('waiting', 'sent');
-- The last batch of that list that was read, and what could not be. The id is empty for a whole batch.
CREATE TABLE team_cursor (team TEXT PRIMARY KEY, slot INTEGER NOT NULL, digest TEXT) WITHOUT ROWID;
CREATE TABLE team_fault (team TEXT, slot INTEGER, id TEXT, text TEXT NOT NULL, PRIMARY KEY (team, id, slot)) WITHOUT ROWID;
)sql";

// Lets a reader use an older format without changing the file, which may be read-only. SQLite looks in an
// attached database last, so these empty tables stand in only for the ones that the file lacks.
constexpr const char* kStandIns = R"sql(
ATTACH ':memory:' AS stand_in;
CREATE TABLE stand_in.run_action (run, action);
CREATE TABLE stand_in.tree_part (whole, position, part);

CREATE TABLE stand_in.experiment_hit (experiment, run);

CREATE TABLE stand_in.tag (name, run);
CREATE TABLE stand_in.note (run, text);

CREATE TABLE stand_in.usage_point (run, ms, name, value);
CREATE TABLE stand_in.curve_part (run, name, position, points);
CREATE TABLE stand_in.step_time (run, name, ms, step);
CREATE TABLE stand_in.team_entry (id, files);
)sql";

/// Script N takes format N to N + 1. Released scripts never change: a new format appends one.
constexpr std::array kMigrations{kFormat1, kFormat2, kFormat3};
constexpr auto kFormat = static_cast<int64_t>(kMigrations.size());

int64_t read_format(sqlite::Database& database) {
  const int64_t format = database.value<int64_t>("PRAGMA user_version").value_or(0);
  if (format < 0 || format > kFormat) {
    throw failure(fmt::format("{} has format {}, and this mlbuild reads formats up to {}",
                              printable(database.path()), format, kFormat),
                  "a newer mlbuild wrote it; use that one");
  }
  return format;
}

void migrate(sqlite::Database& database) {
  sqlite::Transaction transaction(database, sqlite::Transaction::Mode::Write);
  for (int64_t format = read_format(database); format < kFormat; ++format) {
    database.run_script(kMigrations.at(format));
  }
  database.run_script(fmt::format("PRAGMA user_version = {}", kFormat));
  transaction.commit();
}

bool has_write_ahead_log(sqlite::Database& database) {
  return database.value<std::string>("PRAGMA journal_mode") == "wal";
}

}  // namespace

sqlite::Database open_lineage_to_write(const std::string& path, bool is_surely_on_network) {
  const bool on_network = is_surely_on_network || is_on_network_filesystem(std::string(parent_path(path)));
  sqlite::Database database(path, sqlite::Database::Mode::Create);
  const bool outdated = read_format(database) < kFormat;
  if (outdated || (on_network && has_write_ahead_log(database))) {
    // SQLite does not wait for its own locks when it changes the journal mode.
    const FileLock lock = lock_lineage_setup(path);
    if (on_network) {
      database.run_script("PRAGMA journal_mode = DELETE");
    } else if (read_format(database) == 0) {
      database.run_script("PRAGMA journal_mode = WAL");
    }
    migrate(database);
  }
  if (has_write_ahead_log(database)) {
    // A power cut may then lose the last commits, but damages nothing.
    database.run_script("PRAGMA synchronous = NORMAL");
  }
  // Up to 16 MiB, so that a large batch writes each page once.
  database.run_script("PRAGMA cache_size = -16384");
  return database;
}

std::optional<sqlite::Database> open_lineage_to_read(const std::string& path) {
  if (!status_of(path).exists()) {
    return std::nullopt;
  }
  sqlite::Database database(path, sqlite::Database::Mode::Existing);
  const int64_t format = read_format(database);
  if (format == 0) {
    return std::nullopt;
  }
  if (format < kFormat) {
    database.run_script(kStandIns);
  }
  return database;
}

void flush_lineage(sqlite::Database& database) {
  if (has_write_ahead_log(database)) {
    database.checkpoint();
    // The first write to an empty log syncs its header, so make that write now.
    migrate(database);
  }
}

std::string param_value_sql(std::string_view parameter) {
  return fmt::format("iif(json_valid({0}), json_extract({0}, '$'), {0})", parameter);
}

}  // namespace mlbuild
