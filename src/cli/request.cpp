#include "cli/request.h"

namespace mlbuild::cli {

std::vector<Pattern> patterns_of(const Arguments& arguments, const Workspace& workspace) {
  std::vector<Pattern> patterns;
  for (const std::string& text : arguments.operands.empty() ? Strings{"//..."} : arguments.operands) {
    patterns.push_back(workspace.parse_pattern(text));
  }
  return patterns;
}

std::vector<Override> overrides_of(const Arguments& arguments, const Workspace& workspace) {
  std::vector<Override> overrides;
  for (const std::string& text : arguments.values("--set")) {
    overrides.push_back(Override::parse(text, workspace));
  }
  return overrides;
}

BuildPlaces places_of(const Workspace& workspace) {
  return {workspace.top,
          workspace.root,
          workspace.state_folder(),
          workspace.store_folder(),
          workspace.output_folder(),
          workspace.log_folder()};
}

}  // namespace mlbuild::cli
