#include "cli/request.h"

namespace mlbuild::cli {

std::vector<Pattern> patterns_of(const Arguments& arguments, const Workspace& workspace) {
  return transformed(arguments.operands.empty() ? Strings{"//..."} : arguments.operands,
                     std::bind_front(&Workspace::parse_pattern, &workspace));
}

std::vector<Override> overrides_of(const Arguments& arguments, const Workspace& workspace) {
  return transformed(arguments.values("--set"),
                     [&](const std::string& text) { return Override::parse(text, workspace); });
}

Lockfile::Mode pin_mode_of(const Arguments& arguments) {
  if (arguments.has("--locked")) {
    return Lockfile::Mode::Locked;
  }
  return arguments.has("--dry-run") ? Lockfile::Mode::Look : Lockfile::Mode::Extend;
}

}  // namespace mlbuild::cli
