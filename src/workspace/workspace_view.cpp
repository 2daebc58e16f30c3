#include "workspace/workspace_view.h"

#include "base/path.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

bool takes_whole(std::string_view glob, std::string_view path) {
  return contains(glob, "*") ? glob_reach(glob, path) == GlobReach::Whole : is_within(path, glob);
}

}  // namespace

bool WorkspaceView::covers(std::string_view path) const {
  return std::ranges::any_of(covered, [path](const std::string& glob) { return takes_whole(glob, path); });
}

bool WorkspaceView::hides(std::string_view path) const {
  const auto takes_it = [path](const std::string& glob) { return takes_whole(glob, path); };
  const bool is_own =
      std::ranges::any_of(outputs, takes_it) ||
      std::ranges::any_of(given, [path](const std::string& place) { return is_within(path, place); });
  return std::ranges::any_of(hidden, takes_it) ||
         (is_own && !std::ranges::binary_search(committed, path, std::less()));
}

bool WorkspaceView::leads_to_own_place(std::string_view folder) const {
  const auto is_below = [folder](const std::string& place) { return is_within(place, folder); };
  return std::ranges::any_of(outputs, is_below) || std::ranges::any_of(given, is_below);
}

const TreeEntry* WorkspaceView::lazy_top(std::string_view path) const {
  for (std::string_view top = path; !top.empty() && !is_never_a_source(file_name(top));
       top = parent_path(top)) {
    if (const auto found = std::ranges::lower_bound(lazy, top, std::less(), &TreeEntry::path);
        found != lazy.end() && found->path == top) {
      return hides(path) ? nullptr : &*found;
    }
  }
  return nullptr;
}

std::span<const TreeEntry> WorkspaceView::lazy_below(const std::string& folder) const {
  if (folder.empty()) {
    return lazy;
  }
  return {std::ranges::lower_bound(lazy, folder + '/', {}, &TreeEntry::path),
          std::ranges::lower_bound(lazy, folder + static_cast<char>('/' + 1), {}, &TreeEntry::path)};
}

const Named<std::string>* WorkspaceView::maker_of(std::string_view path) const {
  const auto found = std::ranges::find_if(
      made, [path](const Named<std::string>& place) { return takes_whole(place.name, path); });
  return found == made.end() || hides(path) ? nullptr : &*found;
}

bool is_mlbuilds_own(std::string_view name) {
  return name == "BUILD.toml" || name == "workspace.toml" || name == "mlbuild.lock" ||
         name == "registry.toml";
}

}  // namespace mlbuild
