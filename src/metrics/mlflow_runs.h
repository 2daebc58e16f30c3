#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/logger_files.h"

// Reads MLflow's tracking stores: SQLite databases, and folders of files.
namespace mlbuild {

bool may_be_database(std::string_view file_name);

/// Whether the folder is one run of a store of files.
bool is_mlflow_run(const std::string& folder);

struct MlflowRuns {
  std::vector<FoundLog> logs;  ///< One for each run, in the order in which they ended.
  std::vector<Fact> params;    ///< Sorted by name.
  Strings problems;            ///< Why a store could not be read.
};

/// How far stores that still grow have been read: a row for each run of a database, and a byte for each file.
using MlflowCursor = std::map<std::string, int64_t>;

/// The runs that began or ended at `since_ms` or later. A database that is not MLflow's is passed over.
/// With a cursor, the runs have only the points after it, and no database is locked.
MlflowRuns read_mlflow_runs(const Strings& stores, int64_t since_ms, MlflowCursor* cursor = nullptr);

}  // namespace mlbuild
