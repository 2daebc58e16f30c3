#pragma once

#include <set>

#include "evidence/change.h"
#include "execution/job.h"
#include "store/store.h"
#include "workspace/workspace.h"

// The caller's variables that an observed step uses: those that its command or its files name, and those that
// the workspace's code asks for.
namespace mlbuild {

/// Whether a step can be given the caller's value. mlbuild sets some variables itself.
bool may_be_given(std::string_view name);

/// The caller's variables, with `//` for the workspace's root in PYTHONPATH.
Variables portable_variables(const Workspace& workspace);

/// The digests of those that can also count. The variables of a user, login or job never do.
std::vector<Named<Digest>> countable_variables(const Variables& variables);

/// Adds the words that could be variables' names in the file `name`, whose bytes are at `path`. In one that
/// is no code or configuration, they have to be written as in `$NAME`.
void add_variable_names(const std::string& name, const std::string& path, std::set<std::string>& names);

/// Adds those of the `variables` that the code and configuration among the job's readable files name.
void add_variables_named_in_code(const Job& job, const Variables& variables, Store& store,
                                 std::set<std::string>& names);

/// Whether a file is taken for code or configuration.
bool is_code_or_configuration(std::string_view path);

/// The names in the action's command and params.
std::set<std::string> variables_of_command(const Action& action);

/// Whether the action, or its environment, settles the variable.
bool declares_variable(const Action& action, std::string_view name);

/// The inputs for these names: one for each variable that is set, and one for all the others.
ObservedInputs variable_inputs(const std::set<std::string>& names, const Job& job);

/// Gives such an input the state that it has in the job.
Digest variable_state(const ObservedInput& input, const Job& job);

Changes changed_variables(const ObservedInputs& inputs, const Job& job);

}  // namespace mlbuild
