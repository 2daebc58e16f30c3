#include "environment/host/host.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "environment/host/installed_file.h"
#include "environment/host/python_folder.h"
#include "environment/host/uv_project.h"
#include "graph/command.h"

namespace mlbuild {
namespace {

using Kind = ObservedInput::Kind;

/// An entry of a folder of packages.
struct Package {
  std::string folder;
  std::string name;  ///< Empty if the input is not part of one.
};

Package package_of(const ObservedInput& input) {
  constexpr std::string_view kPackages = "/site-packages/";
  const std::string path = input.name + "/" + (input.kind == Kind::Module ? input.detail : "");
  const size_t at = path.rfind(kPackages);
  if (at == path.npos) {
    return {};
  }
  const std::string entry = path.substr(at + kPackages.size());
  if (entry.find_first_of("*[{") == 0 || entry.ends_with(".pth/") || entry.ends_with(".start/")) {
    return {};
  }
  return {path.substr(0, at + kPackages.size() - 1), entry.substr(0, entry.find_first_of("/.-"))};
}

/// `1.2` for `numpy-1.2.dist-info`; empty for any other entry.
std::string version_of(std::string_view entry) {
  const size_t dash = entry.find('-');
  const size_t end = entry.rfind(".dist-info");
  return end != entry.npos && dash < end ? std::string(entry.substr(dash + 1, end - dash - 1)) : "";
}

/// Says which version stands in place of which, if the inputs and the host tell.
std::string describe(const Package& package, const std::string& difference, const ObservedInputs& inputs,
                     HostState& state) {
  const std::string start = lowercase(fmt::format("{}/{}-", package.folder, package.name));
  std::string before;
  for (const ObservedInput& input : inputs) {
    if (before.empty() && input.state && lowercase(input.name).starts_with(start)) {
      before = version_of(file_name(input.name));
    }
  }
  std::string now;
  for (const std::string& entry : state.module_entries(state.local(package.folder), package.name)) {
    now = now.empty() ? version_of(entry) : now;
  }
  if (!before.empty() && before != now) {
    return printable(fmt::format("Python package {}: {} -> {}", package.name, before,
                                 now.empty() ? "not installed" : now));
  }
  return fmt::format("Python package {}: {}", printable(package.name), difference);
}

Strings differences_in(HostState& state, const ObservedInputs& inputs) {
  Strings found(inputs.size());
  state.for_each(inputs.size(), [&](HostState& own, size_t i) { found[i] = own.difference(inputs[i]); });
  Strings differences;
  std::set<std::string> packages;
  std::set<std::string> seen;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ObservedInput& input = inputs[i];
    std::string& difference = found[i];
    if (difference.empty()) {
      continue;
    }
    // Without its whole installation, there is nothing to say of each package.
    const Package package = state.lacks_installation(input) ? Package() : package_of(input);
    if (!package.name.empty()) {
      if (!packages.insert(lowercase(package.name)).second) {
        continue;
      }
      difference = describe(package, difference, inputs, state);
    }
    if (seen.insert(difference).second) {
      // With another interpreter much else differs too, and only the first few lines are shown.
      const bool leads = input.kind == Kind::Program && input.name.starts_with("python");
      differences.insert(leads ? differences.begin() : differences.end(), std::move(difference));
    }
  }
  return differences;
}

/// How the host differs from a set of host inputs, in words; nothing if they hold. A Python package has one
/// line, however many of its files differ.
Strings host_differences(const ObservedInputs& inputs, const HostView& view, FileDigests& digests,
                         Journal* portable_digests) {
  HostState here(view, digests, portable_digests);
  Strings differences = differences_in(here, inputs);

  std::vector<Installation> former = Installations::recorded_in(inputs);
  const auto is_elsewhere = [&](const Installation& each) {
    return each.top != view.installations().top_of(each.role) && view.shows(each.top);
  };
  // After a resume a role has two places, and the first stands for it below.
  std::ranges::stable_partition(former, is_elsewhere);
  Strings left_behind;
  for (const Installation& installation : former) {
    if (installation.role != kWorkspaceRole && is_elsewhere(installation) &&
        status_of(installation.top).exists()) {
      left_behind.push_back(installation.role);
    }
  }
  if (left_behind.empty()) {
    return differences;
  }
  // The step may have reached an installation by its full path, and would reach it so again.
  for (const Installation& installation : view.installations().spellings()) {
    if (std::ranges::count(former, installation.role, &Installation::role) == 0) {
      former.push_back(installation);
    }
  }
  const Installations as_recorded(former);
  HostState there(view, digests, portable_digests, &as_recorded);
  if (differences_in(there, inputs).empty()) {
    return {};
  }
  for (auto input = inputs.begin(); differences.empty() && input != inputs.end(); ++input) {
    if (input->kind != Kind::Anchor && contains(left_behind, role_of(input->name)) &&
        !there.difference(*input).empty()) {
      differences.push_back(fmt::format("host file {} changed, and steps can still reach it",
                                        printable(as_recorded.path(input->name))));
    }
  }
  return differences;
}

}  // namespace

Host::Host(const std::string& workspace_top, Store& store, const Variables& variables,
           const std::string& root)
    : root_(root.empty() ? workspace_top : root),
      variables_(variables),
      store_(store),
      view_([this, workspace_top] {
        return HostView(workspace_top, store_.layout().folder(), variables_, workspace_top);
      }),
      portable_digests_([&store] { return Journal(store.digests().path() + "-portable"); }) {}

Host::~Host() {
  if (portable_digests_.is_made()) {
    portable_digests_->save();
  }
}

std::string Host::uv_start_of(const Action& action) const {
  const std::string& top = view().workspace_top();
  const std::string start =
      uv_search_start(text_with_params(action.command, action.params), path_from(root_, action.package));
  const bool is_below = start != top && is_within(start, top);
  return is_below && !action.environment && view().has_uv() ? std::string(path_below(start, top)) : "";
}

const HostView& Host::view_from(const std::string& uv_start) {
  const std::string& top = view().workspace_top();
  const std::string project = uv_start.empty() ? top : find_uv_project(path_from(top, uv_start), top);
  if (project == top) {
    return view();
  }
  const std::lock_guard lock(views_mutex_);
  return views_by_uv_project_.try_emplace(project, top, store_.layout().folder(), variables_, project)
      .first->second;
}

Strings Host::differences(const Digest& set, const ObservedInputs& inputs) {
  constexpr double kFreshSeconds = 1;
  const std::lock_guard lock(verdict_mutex_);
  Answer& answer = verdicts_[set];
  if (answer.when <= steady_seconds() - kFreshSeconds) {
    const auto start = std::ranges::find_if(inputs, [](const ObservedInput& input) {
      return input.kind == Kind::Variable && input.name == kUvStart;
    });
    const HostView& seen = view_from(start == inputs.end() ? "" : start->detail);
    answer = {host_differences(inputs, seen, store_.digests(), &portable_digests_.get()), steady_seconds()};
  }
  return answer.differences;
}

Host::Usage Host::usage(const Action& action, const std::string& trace, bool complete, int64_t started_ms,
                        Sameness sameness) {
  // A trace holds each file's status, so an equal trace of files with a stable status has equal states.
  const Trace accesses = decode_trace(trace);
  const std::string uv_start = uv_start_of(action);
  const HostView& seen = view_from(uv_start);
  complete = complete || action.is_in_image();
  const bool reusable =
      complete && !action.checkpoint && action.tools.empty() && !needs_exact_paths(action, seen) &&
      std::ranges::all_of(accesses, [&](const Access& access) {
        return !access.status.is_file() || has_stable_status(access.status, started_ms * 1'000'000);
      });
  const Digest identity = Digest::of(uv_start + trace);
  Usage usage;
  if (const std::lock_guard lock(mutex_); reusable && by_trace_.contains(identity)) {
    usage.inputs = by_trace_.at(identity);
  }
  if (!usage.inputs) {
    ObservedInputs inputs =
        discover_host_inputs(accesses, complete, action, seen, store_.digests(), &portable_digests_.get());
    const bool used_uv = find_named(inputs, "UV_PROJECT_ENVIRONMENT") != nullptr;
    if (!uv_start.empty() && (used_uv || seen.uv_venv() != view().uv_venv())) {
      inputs.push_back({Kind::Variable, std::string(kUvStart), uv_start, {}});
      std::ranges::sort(inputs);
    }
    usage.inputs = std::make_shared<const ObservedInputs>(std::move(inputs));
  }
  usage.changed = changed_since_traced(accesses, started_ms, sameness, seen, store_.digests());
  if (reusable && usage.changed.empty()) {
    const std::lock_guard lock(mutex_);
    by_trace_[identity] = usage.inputs;
  }
  return usage;
}

Strings Host::other_distributions(const Action& action, const ObservedInputs& inputs) {
  constexpr std::string_view kFolderEnd = "-packages/";
  std::map<std::string, std::set<std::string, std::less<>>> files;
  for (const ObservedInput& input : inputs) {
    const size_t at = input.name.find(kFolderEnd);
    if (input.state && at != std::string::npos &&
        (input.name.ends_with(".py") || input.name.ends_with(".so"))) {
      files[input.name.substr(0, at + kFolderEnd.size() - 1)].insert(
          input.name.substr(at + kFolderEnd.size()));
    }
  }
  Strings names;
  for (auto& [name, used] : files) {
    const std::string folder = view(action).installations().path(name);
    const auto listing =
        unless_failed([&] { return list_folder(folder); }).value_or(std::vector<FolderEntry>());
    for (const std::string& entry : PythonFolder(folder, listing).other_distributions(std::move(used))) {
      names.push_back(entry.substr(0, entry.rfind('.')));
    }
  }
  sort_unique(names);
  return names;
}

std::optional<Host::Usage> Host::usage_of_killed(const Action& action, const std::string& trace,
                                                 int64_t started_ms, const Strings& search_path,
                                                 const ObservedInputs& guessed) {
  if (search_path == view().search_path()) {
    return usage(action, trace, true, started_ms, Sameness::Content);
  }
  const Installations former(Installations::recorded_in(guessed));
  const Installations& present = view(action).installations();
  const auto moved = [&](const std::string& path) {
    const std::string name = former.name(path);
    return name == path ? path : present.path(name);
  };
  if (needs_exact_paths(action, view(action)) ||
      !std::ranges::equal(search_path, view().search_path(), {}, moved)) {
    return std::nullopt;
  }
  std::string moved_trace;
  for (Access& access : decode_trace(trace)) {
    const std::string name = former.name(access.path);
    access.path = moved(access.path);
    if (access.kind == Access::Kind::Lookup && access.content && may_be_rewritten(name, present)) {
      // The trace has only the file's digest, so the present file is put back into the former words.
      const std::string bytes = try_read_file(access.path).value_or("");
      std::string as_it_was = bytes;
      for (const Installation& each : present.spellings()) {
        as_it_was = replace_all(as_it_was, each.top, each.role);
      }
      for (const Installation& each : present.spellings()) {
        as_it_was = replace_all(as_it_was, each.role, former.top_of(each.role));
      }
      access.content = Digest::of(as_it_was) == access.content ? Digest::of(bytes) : access.content;
    }
    moved_trace += encode(access);
  }
  Usage used = usage(action, moved_trace, true, started_ms, Sameness::Content);
  ObservedInputs inputs = *used.inputs;
  std::ranges::transform(Installations::recorded_in(guessed), std::back_inserter(inputs),
                         Installations::record);
  std::ranges::sort(inputs);
  used.inputs = std::make_shared<const ObservedInputs>(std::move(inputs));
  return used;
}

}  // namespace mlbuild
