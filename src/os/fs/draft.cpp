#include "os/fs/draft.h"

#include <cstdio>

#include "base/digest.h"
#include "base/error.h"
#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

constexpr std::string_view kPrefix = ".mlbuild.draft-";

std::string draft_path(std::string_view folder, std::string_view name) {
  return join_path(folder, kPrefix).append(name);
}

std::string nearest_folder_above(const std::string& place) {
  std::string folder(parent_path(absolute_path(place)));
  while (folder.size() > 1 && !link_status_of(folder).exists()) {
    folder = std::string(parent_path(folder));
  }
  return folder;
}

}  // namespace

Draft::Draft(ScratchFolder& scratch, const std::string& place)
    : link_(scratch.new_path()), draft_(draft_path(nearest_folder_above(place), random_name())) {
  make_link(draft_.path(), link_.path());
}

bool is_draft(std::string_view name) {
  return name.starts_with(kPrefix);
}

void remove_abandoned_drafts(const std::string& scratch_folder) {
  const Descriptor folder = try_open(scratch_folder, O_RDONLY | O_DIRECTORY);
  for (const FolderEntry& entry : folder ? list_folder(folder, scratch_folder) : std::vector<FolderEntry>()) {
    if (const std::string target = read_link(join_path(scratch_folder, entry.name));
        is_draft(file_name(target))) {
      remove_tree(target);
    }
  }
}

void move_without_replacing(const std::string& from, const std::string& to) {
  make_folders(std::string(parent_path(to)));
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) {
    return;
  }
  if (link_status_of(to).exists()) {
    throw system_failure("put in place", to, EEXIST);
  }
  // NFS lacks the flag.
  rename_file(from, to);
}

void replace_locked_file(const std::string& path, std::string_view bytes) {
  const RemovalGuard draft(draft_path(parent_path(path), Digest::of(file_name(path)).hex()));
  remove_tree(draft.path());
  write_file(draft.path(), bytes);
  rename_file(draft.path(), path);
}

}  // namespace mlbuild
