#pragma once

#include "lineage/lineage.h"
#include "store/store.h"
#include "workspace/workspace.h"

namespace mlbuild::team {

struct MlflowCopy {
  size_t copied = 0;
  size_t already_there = 0;
  size_t under_way = 0;  ///< These are left out.
};

/// Copies runs to an MLflow tracking server, without what is private. A run that the server has, by its tag
/// `mlbuild.run`, only gets today's tags and note, and one whose copy was cut short is copied anew.
MlflowCopy copy_to_mlflow(const std::string& uri, const RunNumbers& runs, Lineage& lineage,
                          const Workspace& workspace, Store& store);

}  // namespace mlbuild::team
