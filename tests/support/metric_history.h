#pragma once

#include <fmt/format.h>

#include <string>

#include "os/libraries/sqlite.h"
#include "support/workspace.h"

namespace mlbuild::test {

/// A metric's history in the lineage's newest run, as "STEP:VALUE STEP:VALUE". A missing step is -1.
inline std::string metric_history(const TestWorkspace& ws, const std::string& name) {
  sqlite::Database database(ws.path(".mlbuild/lineage.db"), sqlite::Database::Mode::Existing);
  sqlite::Rows rows = database.query(
      "SELECT ifnull(step, -1), value FROM metric_history "
      "WHERE name = ? AND run = (SELECT max(run) FROM runs) ORDER BY position",
      {name});
  Strings points;
  int64_t step = 0;
  for (double value = 0; rows.next(step, value);) {
    points.push_back(fmt::format("{}:{}", step, value));
  }
  return join(points, " ");
}

}  // namespace mlbuild::test
