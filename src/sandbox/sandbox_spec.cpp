#include "sandbox/sandbox_spec.h"

#include <algorithm>

#include "base/path.h"

namespace mlbuild {

bool SandboxSpec::holds_work(const std::string& path) const {
  const bool is_own = is_within(path, parent_path(output_tree)) ||
                      (isolation == Isolation::Namespaces && is_within(path, "/tmp")) ||
                      (!checkpoint.empty() && is_within(path, checkpoint));
  return is_own &&
         std::ranges::none_of(scratch, [&](const std::string& start) { return path.starts_with(start); });
}

std::string_view isolation_name(Isolation isolation) {
  if (isolation == Isolation::Namespaces) {
    return "namespaces";
  }
  return isolation == Isolation::Landlock ? "landlock" : "none";
}

}  // namespace mlbuild
