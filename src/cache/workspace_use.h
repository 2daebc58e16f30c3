#pragma once

#include "environment/host/access.h"
#include "evidence/change.h"
#include "execution/outcome.h"

namespace mlbuild {

/// What an observed step used of the workspace and of its caller's variables.
struct WorkspaceUse {
  ObservedInputs inputs;
  std::string
      changed;  ///< A lazy file among them that has changed since `since_ns`, so that they cannot be trusted.
  Strings withheld;  ///< The variables among them that the caller has, and the step was not given.
};

/// Reads that from a trace, and stores the small files that the step read. `copy` is the step's own folder of
/// the workspace's files, if that is still there.
WorkspaceUse workspace_use(const Job& job, const Trace& trace, bool complete, int64_t since_ns,
                           const std::string& copy, Store& store);

/// How the variables among the inputs differ in a job, which shows `tree`.
Changes changed_variables_of(const ObservedInputs& inputs, const Tree& tree, const Job& job,
                             const Store& store);

/// The inputs with the states that they have in the job. Sorted.
ObservedInputs with_present_states(ObservedInputs inputs, const Job& job);

}  // namespace mlbuild
