#pragma once

#include "action/observed_input.h"
#include "graph/target.h"
#include "workspace/workspace.h"

// The layer behind `mlbuild add`: it runs a command once, watched, and writes the target that fits.
namespace mlbuild::adopt {

/// A command to make a target of.
struct Request {
  Label label;
  std::string script;                       ///< The command, with placeholders for `outside`.
  std::vector<Named<std::string>> outside;  ///< The absolute paths that it names outside the workspace.
  std::vector<Named<std::string>> env;
  Strings pass_env;
  Strings secrets;
  int cpus = Resources::kAutoCpus;
  std::optional<int> gpus;  ///< Unset for one, if there is one and the command uses it.
  bool copy_back = false;
};

/// One word is a script for bash, and several are a program and its arguments. Absolute paths into the
/// workspace become relative. `is_shown` says whether steps see a path of the host. Throws a usage error.
Request make_request(const Workspace& workspace, const std::string& name, const Strings& words,
                     const std::function<bool(const std::string&)>& is_shown);

/// Keeps credentials out of the target, which goes into git. A passed variable that is a credential becomes a
/// secret, and so does one whose value is in the command, which then names it. Throws a usage error for a
/// credential in the command that no variable holds.
void declare_secrets(Request& request, const Variables& variables);

/// Makes a secret of each credential among the variables that the command used.
void declare_secrets_used(Request& request, const ObservedInputs& used, const Variables& variables);

}  // namespace mlbuild::adopt
