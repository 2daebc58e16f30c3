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

Lockfile::Mode pin_mode_of(const Arguments& arguments) {
  if (arguments.has("--locked")) {
    return Lockfile::Mode::Locked;
  }
  return arguments.has("--dry-run") ? Lockfile::Mode::Look : Lockfile::Mode::Extend;
}

}  // namespace mlbuild::cli
