#pragma once

#include "environment/host/access.h"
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

/// The variables that the command and the stored files among the inputs name, as the job has them.
ObservedInputs named_variable_inputs(const ObservedInputs& inputs, const Job& job, const Store& store);

/// Whether the inputs are from a release that showed a step no variables and nothing outside the workspace,
/// and did not record what it sought there. Later ones always have an input for the unset variables.
bool predates_outside_files(const ObservedInputs& inputs);

/// For such inputs: whether the command or its code names a path above the workspace or in the home folder,
/// or a variable that is set.
bool may_have_missed_something(const ObservedInputs& inputs, const Job& job, const Store& store);

/// The inputs with the states that they have in the job. Sorted.
ObservedInputs with_present_states(ObservedInputs inputs, const Job& job);

}  // namespace mlbuild
