#include "cli/copied_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include "apply/file_versions.h"
#include "base/encoding.h"
#include "os/fs/draft.h"
#include "os/process/interrupt.h"
#include "store/run_folders.h"

namespace mlbuild::cli {
namespace {

Content content_of_entry(const TreeEntry& entry) {
  return entry.content.kind == Content::Kind::Link ? Content{Content::Kind::Link, Digest::of(entry.link)}
         : entry.content.is_folder()               ? Content{Content::Kind::Folder}
                                                   : entry.content;
}

Error in_the_way(const std::string& path, std::string_view detail) {
  return failure(fmt::format("{} is there already, {}", printable(path), detail),
                 "remove it, or choose another folder");
}

}  // namespace

CopiedFiles::CopiedFiles(const Workspace& workspace, Store& store, const std::string& folder)
    : store_(store),
      folder_(apply::resolved_path(folder)),
      file_(join_path(workspace.state_folder() + "/copied",
                      Digest::of(relative_path(folder_, workspace.top)).hex())) {
  for (Copy& copy :
       unseal<std::vector<Copy>>(try_read_file(file_).value_or("")).value_or(std::vector<Copy>())) {
    copies_[copy.path] = copy;
  }
}

Content CopiedFiles::content_at(const std::string& path) {
  const std::string place = join_path(folder_, path);
  FileStatus status = link_status_of(place);
  if (status.is_file()) {
    return store_.digests().of(place, status);
  }
  return status.is_folder() ? Content{Content::Kind::Folder}
         : status.exists()  ? Content{Content::Kind::Link, Digest::of(read_link(place))}
                            : Content();
}

bool CopiedFiles::is_untouched(const std::string& path) {
  const auto copy = copies_.find(path);
  const std::string above(parent_path(join_path(folder_, path)));
  return copy != copies_.end() && real_path(above) == above && content_at(path) == copy->second.content;
}

/// After gc, the copy may be the only one.
bool CopiedFiles::is_still_stored(const Copy& copy) const {
  return !copy.content.is_file() || status_of(store_.layout().blob(copy.content.digest)).exists() ||
         !find_run_folders(store_.layout(), copy.run).empty();
}

void CopiedFiles::require_replaceable(const std::string& path) {
  const std::string place = join_path(folder_, path);
  if (!is_untouched(path)) {
    throw in_the_way(place, "with other content");
  }
  if (!is_still_stored(copies_.at(path))) {
    throw in_the_way(place, "from a run whose files are no longer stored");
  }
  for (const FolderEntry& entry :
       link_status_of(place).is_folder() ? list_folder(place) : std::vector<FolderEntry>()) {
    require_replaceable(join_path(path, entry.name));
  }
}

/// A folder that holds something else stays.
void CopiedFiles::remove_copy(const std::string& path) {
  if (std::remove(join_path(folder_, path).c_str()) == 0) {
    copies_.erase(path);
  }
}

void CopiedFiles::take(const std::string& draft, const RunRecord& record) {
  const std::string target = record.label.substr(0, record.label.find('['));
  const std::shared_ptr<const Tree> tree = scan_output(draft, store_.digests()).tree;
  Strings to_move;
  Strings to_remove;
  std::vector<Copy> made;
  for (const TreeEntry& entry : *tree) {
    const Content content = content_of_entry(entry);
    const bool moves_with_folder = !to_move.empty() && is_within(entry.path, to_move.back());
    const Content present = moves_with_folder ? Content() : content_at(entry.path);
    if (present != content && present.kind != Content::Kind::None) {
      require_replaceable(entry.path);
    }
    if (present != content && !moves_with_folder) {
      to_move.push_back(entry.path);
    }
    if (present != content || copies_.contains(entry.path)) {
      made.push_back({entry.path, content, target, record.result.run});
    }
  }
  for (const auto& [path, copy] : copies_) {
    if (copy.target == target && find_entry(*tree, path) == nullptr && is_untouched(path)) {
      if (!is_still_stored(copy)) {
        throw in_the_way(join_path(folder_, path), "from a run whose files are no longer stored");
      }
      to_remove.push_back(path);
    }
  }

  throw_if_interrupted();
  std::for_each(to_remove.rbegin(), to_remove.rend(), std::bind_front(&CopiedFiles::remove_copy, this));
  if (!link_status_of(folder_).exists()) {
    move_without_replacing(draft, folder_);
    to_move.clear();
  }
  for (const std::string& path : to_move) {
    const std::string from = join_path(draft, path);
    const std::string to = join_path(folder_, path);
    if (!copies_.contains(path)) {
      move_without_replacing(from, to);
      continue;
    }
    if (link_status_of(to).is_folder() || link_status_of(from).is_folder()) {
      remove_tree(to);
    }
    rename_file(from, to);
  }
  for (Copy& copy : made) {
    copies_[copy.path] = copy;
  }
  make_folders(std::string(parent_path(file_)));
  replace_file(file_, seal(transformed(copies_, [](const auto& entry) { return entry.second; })));
}

}  // namespace mlbuild::cli
