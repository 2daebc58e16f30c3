#include "lineage/rows/team_rows.h"

#include "base/encoding.h"
#include "base/text.h"
#include "graph/label.h"
#include "os/fs/files.h"
#include "os/machine.h"

namespace mlbuild {
namespace {

/// Returns the ids of the runs that it came from; none if it was not to be queued.
Strings queue_one(sqlite::Database& database, const std::string& team, const std::string& id) {
  const auto run = database.value<int64_t>(
      "SELECT number FROM run WHERE id = ?1 AND status NOT IN ('queued', 'running') AND build IS NOT 0 "
      "AND NOT EXISTS (SELECT 1 FROM team_entry WHERE id = ?1 AND team = ?2)",
      {id, team});
  if (!run) {
    return {};
  }
  database.run("INSERT INTO team_entry (id, team, state) VALUES (?, ?, 'waiting')", {id, team});
  for (const std::string& name :
       database.column<std::string>("SELECT name FROM tag WHERE run = ? AND teammate IS NULL", {id})) {
    queue_annotation(database, team, {Annotation::Kind::Tag, id, name, {}, author_name()});
  }
  if (const auto note = database.value<std::string>("SELECT text FROM note WHERE run = ?", {id})) {
    queue_annotation(database, team, {Annotation::Kind::Note, id, *note, {}, author_name()});
  }
  return database.column<std::string>(
      "SELECT producer FROM input WHERE run = ?1 AND producer IS NOT NULL "
      "UNION SELECT earlier FROM continuation WHERE run = ?1",
      {*run});
}

}  // namespace

void queue_run(sqlite::Database& database, const std::string& team, const std::string& id) {
  if (team.empty()) {
    return;
  }
  // The target's own run has all that its shares read and made.
  const auto label =
      database.value<std::string>("SELECT label FROM run WHERE id = ? AND status = 'done'", {id});
  Strings ids(label && names_share(*label) ? 0 : 1, id);
  for (size_t i = 0; i < ids.size(); ++i) {
    std::ranges::move(queue_one(database, team, ids[i]), std::back_inserter(ids));
  }
}

void queue_annotation(sqlite::Database& database, const std::string& team, const Annotation& annotation) {
  if (team.empty()) {
    return;
  }
  database.run(
      "INSERT INTO team_entry (id, team, state, annotation) SELECT ?1, ?2, 'waiting', ?3 "
      "WHERE EXISTS (SELECT 1 FROM team_entry WHERE id = ?4 AND team = ?2) "
      "OR EXISTS (SELECT 1 FROM run WHERE id = ?4 AND build IS NULL)",
      {random_name(32), team, sqlite::Blob{encode(annotation)}, annotation.run});
}

void queue_own_runs(sqlite::Database& database, const std::string& team) {
  for (const std::string& id :
       database.column<std::string>("SELECT id FROM run WHERE build > 0 ORDER BY number")) {
    queue_run(database, team, id);
  }
}

}  // namespace mlbuild
