#include "adopt/shown_files.h"

#include "base/path.h"

namespace mlbuild::adopt {
namespace {

constexpr Content kFolder{Content::Kind::Folder, {}, 0};

}  // namespace

ShownFiles::ShownFiles(const Job& job, Store& store) : root_(job.readable_folder), view_(job.view) {
  const Action& action = job.action;
  add(action.package, {Origin::Workspace, kFolder});
  for (const TreeEntry& entry : *action.readable) {
    add(entry.path, {Origin::Workspace, entry.content});
  }
  for (size_t i = 0; i < action.files.size(); ++i) {
    const UsedInput& file = action.files[i];
    const LocalFile& local = job.local[i];
    const std::string& place =
        file.is_source() ? file.name : find_named(action.inputs, file.input_name())->at;
    if (place.empty() || is_in_home(place)) {
      continue;
    }
    const Origin origin = local.is_stored ? Origin::Target : Origin::Workspace;
    add(place, {origin, file.content.is_folder() ? kFolder : file.content});
    const bool is_stored_folder = local.is_stored && file.content.is_folder();
    if (const auto tree = is_stored_folder ? store.get_tree(file.content, local.path) : local.scan.tree) {
      for (const TreeEntry& entry : *tree) {
        add(join_path(place, entry.path), {origin, entry.content});
      }
    }
  }
  for (const TreeEntry& entry : view_.lazy) {
    add(std::string(parent_path(entry.path)), {Origin::Lazy, kFolder});
  }
}

void ShownFiles::add(const std::string& path, Entry entry) {
  if (entries_.emplace(path, entry).second && !path.empty()) {
    add(std::string(parent_path(path)), {entry.origin, kFolder});
  }
}

ShownFiles::Entry ShownFiles::find(const std::string& path) const {
  if (const auto found = entries_.find(path); found != entries_.end()) {
    return found->second;
  }
  const FileStatus status =
      view_.lazy_top(path) != nullptr ? status_of(join_path(root_, path)) : FileStatus();
  if (!status.exists()) {
    return {};
  }
  return {Origin::Lazy, status.is_folder() ? kFolder : Content{Content::Kind::File, {}, status.size}};
}

Strings ShownFiles::names_in(const std::string& folder) const {
  const std::string prefix = folder.empty() ? "" : folder + "/";
  Strings names;
  const auto take = [&](const std::string& path) {
    if (!path.empty() && parent_path(path) == folder) {
      names.emplace_back(file_name(path));
    }
  };
  for (auto entry = entries_.lower_bound(prefix); entry != entries_.end() && entry->first.starts_with(prefix);
       ++entry) {
    take(entry->first);
  }
  for (const FolderEntry& entry : find(folder).content.is_folder() ? list_folder(join_path(root_, folder))
                                                                   : std::vector<FolderEntry>()) {
    if (view_.lazy_top(join_path(folder, entry.name)) != nullptr) {
      names.push_back(entry.name);
    }
  }
  sort_unique(names);
  return names;
}

}  // namespace mlbuild::adopt
