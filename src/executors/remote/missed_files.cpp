#include "executors/remote/missed_files.h"

#include <fmt/format.h>

#include "base/path.h"
#include "environment/host/access.h"
#include "worker/refusals.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

bool is_absent_file(const ObservedInput& input) {
  return input.kind == ObservedInput::Kind::File && !input.state;
}

/// Installed software and the system's own state are the cluster's.
bool is_users_own(const std::string& path, const HostView& view) {
  return !view.shows(path) && !is_within(path, view.home() + "/.local/lib") && !is_within(path, "/var/lib") &&
         !is_within(path, "/var/db") && std::ranges::none_of(split(path, '/'), is_never_a_source);
}

Error not_sent(const std::string& path, const Job& job) {
  return failure(
      fmt::format("the step looked for {}, which this machine has and its cluster does not show it",
                  printable(path)),
      fmt::format("to send it, add to {}: inputs = {{ name = {} }}, and use ${{{{inputs.name}}}}",
                  job.action.label, quote(path)));
}

/// A declared step cannot reach the workspace's files by their paths on the host.
std::string missed_by_real_path(const ObservedInputs& inputs, const Job& job, const HostView& view) {
  for (const ObservedInput& input : inputs) {
    std::string path = normal_path(
        input.name.starts_with("//") ? join_path(view.workspace_top(), input.name.substr(2)) : input.name);
    if (is_absent_file(input) && is_within(path, job.readable_folder) && is_users_own(path, view) &&
        !job.view.hides(path_below(path, job.readable_folder)) && status_of(path).is_file()) {
      return path;
    }
  }
  return {};
}

}  // namespace

ObservedInputs clusters_part(ObservedInputs inputs) {
  std::erase_if(inputs, [start = outside_name("//")](const ObservedInput& input) {
    return is_absent_file(input) && input.name.starts_with(start);
  });
  return inputs;
}

Strings missed_outside(const ObservedInputs& inputs, const HostView& view) {
  Strings paths;
  for (const ObservedInput& input : inputs) {
    if (!is_absent_file(input) || !input.name.starts_with(kOutside)) {
      continue;
    }
    const std::string path = normal_path(outside_path(input.name, view.workspace_top(), view.home()));
    const FileStatus status = status_of(path);
    // A script looks for a folder before it makes it.
    const ObservedInput made{input.kind, input.name, std::string(kMade), {}};
    if (is_users_own(path, view) &&
        (status.is_file() || (status.is_folder() && !std::ranges::binary_search(inputs, made)))) {
      paths.push_back(path);
    }
  }
  return paths;
}

std::optional<Error> check_missed(const Job& job, const HostView& view, Outcome& outcome) {
  const std::string& root = job.readable_folder;
  if (!outcome.host_inputs || root.empty()) {
    return std::nullopt;
  }
  ObservedInputs inputs = *outcome.host_inputs;
  for (const std::string& sought : outcome.sought) {
    const std::string below = normal_path(sought);
    const std::string path = path_from(root, below);
    const FileStatus status = status_of(path);
    if (leaves_folder(below) || !status.exists()) {
      inputs.push_back({.name = outside_name("//" + relative_path(path, view.workspace_top()))});
    } else if (status.is_file() || (status.is_folder() && sought.ends_with('/'))) {
      return explain({Refusal::Kind::Hidden, below, status.is_folder() ? "/" : ""}, job, root, outcome);
    }
  }
  sort_unique(inputs);
  if (const Strings paths = missed_outside(inputs, view); !paths.empty()) {
    return not_sent(paths.front(), job);
  }
  if (const std::string path = missed_by_real_path(inputs, job, view); !path.empty()) {
    return explain({Refusal::Kind::Hidden, path}, job, root, outcome);
  }
  outcome.host_inputs = std::make_shared<const ObservedInputs>(std::move(inputs));
  return std::nullopt;
}

}  // namespace mlbuild
