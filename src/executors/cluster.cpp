#include "executors/cluster.h"

#include <fmt/format.h>

namespace mlbuild {

// Files that it sources, such as conda's, are not written for `set -e`, so only its own lines count.
std::string setup_script(const ExecutorSettings& settings) {
  return fmt::format(R"~(mlbuild_depth=${{#BASH_SOURCE[@]}}
trap '((${{#BASH_SOURCE[@]}} != mlbuild_depth)) || {{ echo "setup failed at: $BASH_COMMAND" >&2; exit {}; }}' ERR
{}
trap - ERR)~",
                     kSetupFailed, settings.setup);
}

}  // namespace mlbuild
