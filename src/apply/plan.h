#pragma once

#include <map>
#include <set>
#include <string>

#include "apply/file_versions.h"
#include "lineage/lineage.h"
#include "workspace/workspace.h"

namespace mlbuild::apply {

struct PlannedFile {
  Content content;             ///< Of kind None if nothing must be there. A folder has only its kind.
  std::string copy;            ///< A file with those bytes.
  Strings edits;               ///< What is edited in place, for people.
  bool loses_nothing = false;  ///< All else in the present file stays, so nobody need have saved it.
  bool is_read = false;        ///< By a step, and not only by mlbuild.
};

/// How the work tree must be for a run, and those upstream of it, to be hits.
struct Plan {
  /// By absolute path, without links. Files that are right already are here too, as are those that declare
  /// the targets.
  std::map<std::string, PlannedFile> files;
  Strings obstacles;           ///< Sentences that say what cannot be brought back.
  std::set<std::string> lost;  ///< The files whose bytes are gone, which an obstacle names too.
  std::optional<Label> label;  ///< The target that will give the run's result, if one is declared.
};

/// Changes nothing outside the store's scratch folder. `deleted` are files that the work tree lacks, which
/// the plan is to treat as present. Throws if a target's BUILD.toml has a fault.
Plan plan_for(RunNumber run, Lineage& lineage, const Workspace& workspace, FileVersions& versions,
              const Strings& deleted = {});

/// The run, and then those that made its inputs at any remove, from the latest. Their unnamed
/// outputs are among the others.
std::vector<RunRecord> runs_behind(Lineage& lineage, RunNumber run);

}  // namespace mlbuild::apply
