#pragma once

#include <map>
#include <string>

#include "lineage/lineage.h"

// The page's table of runs, as JSON text. page/runs_data.js reads it.
namespace mlbuild {

/// By run, its params: name to JSON text.
using ParamsByRun = std::map<RunNumber, std::map<std::string, std::string>>;

/// The runs with numbers in that range, without finished shares. With `only`, just those runs, and with those
/// params in place of the recorded ones.
std::string run_table_json(Lineage& lineage, RunNumber first, RunNumber last,
                           const ParamsByRun* only = nullptr);

}  // namespace mlbuild
