#pragma once

#include "action/action.h"
#include "action/observed_input.h"
#include "environment/host/access.h"
#include "evidence/change.h"
#include "store/store.h"

// What a step used through `may_read`. That is compared with the listing of what the step is shown, and so
// needs no disk.
namespace mlbuild {

/// Whether a Python file is small enough for the store to keep its text for good.
bool is_compared_by_function(const TreeEntry& entry);

/// The accesses to the snapshot, without the listings that Python made to find its modules.
std::vector<const Access*> workspace_accesses(const Trace& trace);

/// If the trace is not `complete`, all of the tree counts.
ObservedInputs workspace_inputs_of(const Trace& trace, bool complete, const Tree& tree);

struct ChangedInput {
  const ObservedInput* input;
  Change change;
};

/// The inputs that are not the same in a tree, byte for byte. PythonEditAnalyzer says which of these matter.
std::vector<ChangedInput> changed_inputs(const ObservedInputs& inputs, const Tree& tree);

/// Restates the inputs as if the step had been shown this tree and had run every function of an edited file.
ObservedInputs as_they_are_now(ObservedInputs inputs, const Tree& tree);

/// All that a step could use of the tree. Its Python files among `before` still count by their code alone.
ObservedInputs everything_in(const Tree& tree, const ObservedInputs& before);

/// The inputs with the states that they have in the tree. Sorted.
ObservedInputs with_states(ObservedInputs inputs, const Tree& tree);

/// The files whose bytes count.
std::vector<UsedInput> files_read(const ObservedInputs& inputs, const Tree& tree);

/// The least tree that gives the step the same. A file of which it saw only the name is empty.
Tree used_part(const ObservedInputs& inputs, const Tree& tree);

/// Stores those files from a folder that has them, apart from large ones and from data among thousands.
/// Returns those that are no longer there as they were.
std::vector<UsedInput> keep_files_read(const ObservedInputs& inputs, const Tree& tree,
                                       const std::string& folder, Store& store);

}  // namespace mlbuild
