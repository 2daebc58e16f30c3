#include "executors/remote/cluster.h"

#include <fmt/format.h>

namespace mlbuild {

Strings ClusterContext::secrets_of(const Action& action) const {
  Strings secrets;
  for (const std::string& name : action.secrets) {
    if (const std::optional<std::string> value = variables.find(name)) {
      secrets.push_back(name + "=" + *value);
    }
  }
  return secrets;
}

// Files that it sources, such as conda's, are not written for `set -e`, so only its own lines count.
std::string setup_script(const ExecutorSettings& settings) {
  return fmt::format(R"~(mlbuild_depth=${{#BASH_SOURCE[@]}}
trap '((${{#BASH_SOURCE[@]}} != mlbuild_depth)) || {{ echo "setup failed at: $BASH_COMMAND" >&2; exit {}; }}' ERR
{}
trap - ERR)~",
                     kSetupFailed, settings.setup);
}

}  // namespace mlbuild
