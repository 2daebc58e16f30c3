#include "worker/refusals.h"

#include <fmt/format.h>

namespace mlbuild {
namespace {

Error hidden_file(const Refusal& refusal, const Action& action, const std::string& root) {
  if (refusal.path.starts_with('/')) {
    return failure(
        fmt::format("the step looked for {}, which it cannot reach by that path", printable(refusal.path)),
        fmt::format("add to {}: inputs = {{ name = {} }}, and use ${{{{inputs.name}}}}", action.label,
                    quote("//" + std::string(path_below(refusal.path, root)))));
  }
  // One file of a Python package is of no use alone.
  const bool is_package = file_name(refusal.path) == "__init__.py";
  const std::string path =
      relative_path(is_package ? parent_path(refusal.path) : refusal.path, action.package) +
      (is_package ? "/" : refusal.detail);
  const std::string entry = path.starts_with('!') ? "./" + path : path;
  if (contains("/" + refusal.path + "/", "/mlbuild-out/")) {
    return failure(
        fmt::format("the step looked for {}, which is a target's output", quote(entry)),
        fmt::format("name that target in {}: inputs = {{ name = \"//PACKAGE:TARGET\" }}, and use "
                    "${{{{inputs.name}}}}{}",
                    action.label,
                    action.readable
                        ? "; for `mlbuild add`, give the path at which that target's command wrote it"
                        : ""));
  }
  return failure(
      fmt::format("the step looked for {}, which it does not declare", quote(entry)),
      fmt::format("to show it, add it to {0}: {1} = [{2}], and to hide it on purpose, add {3} there",
                  action.label, action.readable ? "may_read" : "srcs", quote(entry), quote("!" + entry)));
}

}  // namespace

Error changed_since_build_began(const std::string& path) {
  return failure(printable(path) + " has changed since the build began, and the step uses it", "build again");
}

Error explain(const Refusal& refusal, const Job& job, const std::string& root, Outcome& outcome) {
  const std::string path = printable(refusal.path);
  switch (refusal.kind) {
    case Refusal::Kind::Hidden:
      return hidden_file(refusal, job.action, root);
    case Refusal::Kind::Made:
      return failure(
          fmt::format("the step looked for {}, which is in the place of another target's output", path),
          fmt::format("to get that output, add to the inputs of {}: {}; to hide it, add {} to may_read",
                      job.action.label, refusal.detail,
                      quote("!" + relative_path(refusal.path, job.action.package))));
    case Refusal::Kind::Changed:
      return changed_since_build_began(refusal.path);
    case Refusal::Kind::Elsewhere:
      outcome.needs.files.push_back(refusal.path);
      return failure(fmt::format("it needs {}, which was not copied for it", path));
    case Refusal::Kind::Variable:
      outcome.needs.variables.push_back(refusal.path);
      return failure(fmt::format("it needs the variable {}", path));
    case Refusal::Kind::WritesOutside:
      return failure(
          fmt::format("the step writes to {}, which it cannot do where namespaces are denied", path),
          "have it write in the workspace or in $TMPDIR; see `mlbuild doctor`");
    case Refusal::Kind::ReadsInput:
      return failure("the command reads standard input, which a step does not have",
                     "put the redirection in the command, in quotes, as in 'python train.py < rows.txt'");
    case Refusal::Kind::Git:
      return failure(
          job.is_remote ? "the step looked for .git, which is not sent to a cluster"
                        : "the step looked for .git, which is more than two folders above the workspace",
          fmt::format(
              "the lineage has the commit; to go on without git, add \"!//.git\" to the may_read of {}",
              job.action.label));
    case Refusal::Kind::OutOfReach:
    case Refusal::Kind::None:
      break;
  }
  return failure(fmt::format("the step uses {}, which cannot be shown to it", path),
                 refusal.detail.empty() ? "name it by its absolute path, or link to it from the workspace"
                                        : refusal.detail);
}

}  // namespace mlbuild
