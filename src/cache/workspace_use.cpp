#include "cache/workspace_use.h"

#include <array>

#include "base/path.h"
#include "cache/lazy_files.h"
#include "cache/variable_inputs.h"
#include "cache/workspace_inputs.h"

namespace mlbuild {
namespace {

std::set<std::string> variables_named(const ObservedInputs& inputs, const Tree& tree, const Job& job,
                                      const Store& store) {
  std::set<std::string> names = variables_of_command(job.action);
  for (const UsedInput& file : files_read(inputs, tree)) {
    add_variable_names(file.name, store.layout().source(file.content.digest), names);
  }
  return names;
}

bool names_outside_path(std::string_view text) {
  constexpr std::array kSigns{
      "../", "'..'", "\"..\"",     "pardir", ".parents[", ".parent.parent", "dirname(os.path.dirname",
      "~/",  "HOME", "expanduser", ".home()"};
  return std::ranges::any_of(kSigns, [text](std::string_view sign) { return contains(text, sign); });
}

}  // namespace

WorkspaceUse workspace_use(const Job& job, const Trace& trace, bool complete, int64_t since_ns,
                           const std::string& copy, Store& store) {
  WorkspaceUse use{workspace_inputs_of(trace, complete, *job.action.readable)};
  const std::shared_ptr<const Tree> tree = tree_shown(job, use.inputs);
  if (tree != job.action.readable) {
    use.inputs = workspace_inputs_of(trace, complete, *tree);
  }
  // The originals give the stored copies their modes, unless they have been edited since.
  if (job.readable_folder.empty() ||
      !keep_files_read(use.inputs, *tree, job.readable_folder, store).empty()) {
    keep_files_read(use.inputs, *tree, copy, store);
  }
  use.changed = changed_lazy_file(job, use.inputs, trace, since_ns);

  const auto is_given = [&](const std::string& name) {
    return find_named(job.credentials.passed, name) != nullptr;
  };
  std::set<std::string> names = variables_named(use.inputs, *tree, job, store);
  for (const Access& access : trace) {
    if (access.kind == Access::Kind::Variable && access.in_workspace &&
        (access.path == "asks" || is_given(access.detail))) {
      names.insert(access.detail);
    }
  }
  for (ObservedInput& input : variable_inputs(names, job)) {
    if (!input.name.empty() && !is_given(input.name)) {
      use.withheld.push_back(input.name);
      input.state = {};
    }
    use.inputs.push_back(std::move(input));
  }
  sort_unique(use.inputs);
  return use;
}

ObservedInputs named_variable_inputs(const ObservedInputs& inputs, const Job& job, const Store& store) {
  return variable_inputs(variables_named(inputs, *tree_shown(job, inputs), job, store), job);
}

bool predates_outside_files(const ObservedInputs& inputs) {
  return std::ranges::count(inputs, ObservedInput::Kind::Variable, &ObservedInput::kind) == 0;
}

bool may_have_missed_something(const ObservedInputs& inputs, const Job& job, const Store& store) {
  const Tree& tree = *job.action.readable;
  const auto is_set = [](const ObservedInput& variable) { return static_cast<bool>(variable.state); };
  const auto names_outside = [&](const UsedInput& file) {
    return is_code_or_configuration(file.name) &&
           names_outside_path(try_read_file(store.layout().source(file.content.digest)).value_or(""));
  };
  return names_outside_path(join(job.action.command.words, " ")) ||
         std::ranges::any_of(files_read(inputs, tree), names_outside) ||
         std::ranges::any_of(named_variable_inputs(inputs, job, store), is_set);
}

ObservedInputs with_present_states(ObservedInputs inputs, const Job& job) {
  for (ObservedInput& input : inputs) {
    input.state = input.kind == ObservedInput::Kind::Variable ? variable_state(input, job) : Digest();
  }
  const std::shared_ptr<const Tree> tree = tree_shown(job, inputs);
  return with_states(std::move(inputs), *tree);
}

}  // namespace mlbuild
