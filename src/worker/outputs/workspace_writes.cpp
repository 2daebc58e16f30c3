#include "worker/outputs/workspace_writes.h"

#include <algorithm>

#include "base/path.h"
#include "os/fs/sync.h"
#include "worker/outputs/leftovers.h"

namespace mlbuild {
namespace {

/// Whether the file or link only repeats what a named output has at the same place. `path` is from `folder`.
bool repeats_output(const std::string& path, const Action& action, const std::string& folder, Store& store) {
  const std::string working_folder = join_path(kWorkTree, action.package);
  const auto holds_it = [&](const Output& output) {
    return is_within(path, join_path(working_folder, output.path));
  };
  if (std::ranges::none_of(action.outputs, holds_it)) {
    return false;
  }
  const std::string file = join_path(folder, path);
  const std::string twin = join_path(join_path(folder, kOutputTree), path_below(path, working_folder));
  return link_status_of(file).is_link() ||
         (link_status_of(twin).is_file() &&
          output_content(file, store.digests()).digest == output_content(twin, store.digests()).digest);
}

/// From `folder`.
Strings writes_to_keep(const Action& action, const std::string& folder, const StagedTest& is_staged,
                       Store& store) {
  const std::string tree = join_path(folder, kWorkTree);
  if (!open_up(std::string(parent_path(tree))).is_folder() || !open_up(tree).is_folder()) {
    return {};
  }
  Strings paths;
  const auto take = [&](const std::string& file, const FileStatus& status) {
    const std::string path(path_below(file, folder));
    const bool is_absolute_link = status.is_link() && read_link(file).starts_with('/');
    if (!is_absolute_link && !repeats_output(path, action, folder, store)) {
      paths.push_back(path);
    }
    return true;
  };
  for (const FolderEntry& entry : list_folder(tree)) {
    if (entry.name != ".git" && entry.name != ".venv" && entry.name != "mlbuild-out" &&
        entry.name != "__pycache__") {
      visit_written(join_path(tree, entry.name), is_staged, take);
    }
  }
  return paths;
}

}  // namespace

Tree store_workspace_writes(const Action& action, const std::string& folder, const StagedTest& is_staged,
                            Store& store, bool sync) {
  const Strings paths = writes_to_keep(action, folder, is_staged, store);
  if (paths.empty()) {
    return {};
  }
  // It lies in the step's folder, so that after a failure or a kill its files are leftovers.
  const std::string draft = join_path(folder, "written-" + random_name(4));
  const Strings places = places_beside_outputs(paths, action);
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::string place = join_path(draft, places[i]);
    make_folders(std::string(parent_path(place)));
    rename_file(join_path(folder, paths[i]), place);
  }
  if (sync) {
    sync_files(draft);
  }
  const Scan scan = scan_output(draft, store.digests());
  const FileLock contents = store.layout().lock_contents(FileLock::Mode::Shared);
  store.put_moved(draft, scan);
  remove_tree(draft);
  return *scan.tree;
}

}  // namespace mlbuild
