#include "worker/step_view.h"

#include <algorithm>
#include <ranges>

#include "base/path.h"
#include "sandbox/tracing/path_lookup.h"

namespace mlbuild {

const Mount* StepView::mount_of(const std::string& path) const {
  for (const Mount& mount : std::views::reverse(spec_.mounts)) {
    if (spec_.isolation == Isolation::Namespaces && is_within(path, mount.target)) {
      return &mount;
    }
  }
  return nullptr;
}

std::string StepView::locate(const std::string& path) const {
  const Mount* mount = mount_of(path);
  if (mount == nullptr) {
    return path;
  }
  const std::string_view below = path_below(path, mount->target);
  if (!mount->overlay.empty() && link_status_of(join_path(mount->overlay, below)).exists()) {
    return join_path(mount->overlay, below);
  }
  return join_path(below.empty() ? real_path(mount->source) : mount->source, below);
}

std::string StepView::resolve(const std::string& path) const {
  constexpr int kMostLinks = 40;
  std::string reached = "/";
  std::string rest = path;
  for (int links = 0; !rest.empty();) {
    const std::string name = rest.substr(0, rest.find('/'));
    rest.erase(0, name.size() + 1);
    const std::string next = normal_path(join_path(reached, name));
    const std::string link = read_link(locate(next));
    if (link.empty()) {
      reached = next;
    } else if (++links > kMostLinks) {
      return {};
    } else {
      reached = link.starts_with('/') ? "/" : reached;
      rest.insert(0, link + "/");
    }
  }
  return link_status_of(locate(reached)).exists() ? reached : "";
}

Strings StepView::list(const std::string& folder) const {
  Strings names = names_of(list_folder(locate(folder)));
  if (const Mount* mount = mount_of(folder); mount != nullptr && !mount->overlay.empty()) {
    const std::string lower = join_path(mount->source, path_below(folder, mount->target));
    std::ranges::move(names_of(list_folder(lower)), std::back_inserter(names));
  }
  sort_unique(names);
  return names;
}

bool StepView::is_private(const std::string& path) const {
  const auto holds_it = [&](const std::string& folder) { return is_within(path, folder); };
  for (const Mount& mount : spec_.mounts) {
    if (mount.writable && holds_it(mount.source)) {
      return true;
    }
    if (!mount.writable && mount.source == mount.target && holds_it(mount.source)) {
      return false;
    }
  }
  const auto shows_it = [&](const HostFolder& folder) { return folder.shown && holds_it(folder.path); };
  return is_within_any(path, spec_.own_folders) && std::ranges::none_of(spec_.host, shows_it);
}

}  // namespace mlbuild
