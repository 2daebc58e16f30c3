#pragma once

#include <array>

#include "lineage/annotations.h"

// Which runs and annotations are to go to the team. `team` names one shared cache's list of runs; where it is
// empty, nothing is queued.
namespace mlbuild {

enum class TeamState : uint8_t {
  Waiting,
  Sent,
  Confirmed,  ///< Sent from here, and read back.
  Received,
  Elsewhere,  ///< Another checkout made the run, and sends it.
};

constexpr std::array<std::string_view, 5> value_names(TeamState /*state*/) {
  return {"waiting", "sent", "confirmed", "received", "elsewhere"};
}

/// Queues a run that has ended with its tags and note, and those upstream of it that the team may lack.
void queue_run(sqlite::Database& database, const std::string& team, const std::string& id);

/// Queues a change to a run, unless the run has stayed in this checkout.
void queue_annotation(sqlite::Database& database, const std::string& team, const Annotation& annotation);

/// Queues all the runs that this checkout has made.
void queue_own_runs(sqlite::Database& database, const std::string& team);

}  // namespace mlbuild
