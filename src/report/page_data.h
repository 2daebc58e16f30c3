#pragma once

#include <nlohmann/json_fwd.hpp>

#include "lineage/run_versions.h"
#include "lineage/trace.h"

// What the page shows of the lineage, live and in a report. page/source.js has the types. What a user named
// goes in lists of pairs: as a key, "__proto__" would not be plain text to JavaScript.
namespace mlbuild {

/// `Details`, with at most that many sources.
nlohmann::json details_json(Lineage& lineage, const TracedRun& traced, const BlobReader& read_blob,
                            size_t most_sources);

/// The packages and programs that the run used, each with its version or place.
nlohmann::json packages_json(Lineage& lineage, const RunRecord& record);

/// `Marks`: tags, notes, and the hits of experiments.
nlohmann::json marks_json(Lineage& lineage);

/// `Contrasts`: the versions of the code and data among these runs, and those that differ only in a seed.
nlohmann::json contrasts_json(Lineage& lineage, const RunVersions::ParamsRemover& remove_params,
                              const RunNumbers& runs);

/// `Cost` for each target, of these runs or of all.
nlohmann::json cost_json(Lineage& lineage, const RunNumbers* runs);

}  // namespace mlbuild
