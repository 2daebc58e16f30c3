#include "store/outputs/folder_update.h"

#include <cstdio>
#include <ranges>

#include "base/error.h"
#include "base/path.h"
#include "os/fs/draft.h"
#include "os/process/interrupt.h"

namespace mlbuild {

bool update_folder(const std::string& folder, const Tree& have, const Tree& want, Store& store,
                   const std::string& draft, uint64_t link_above) {
  for (const TreeEntry& entry : std::views::reverse(have)) {
    const TreeEntry* wanted = find_entry(want, entry.path);
    if (wanted != nullptr && wanted->content.is_folder() == entry.content.is_folder()) {
      continue;
    }
    const std::string path = join_path(folder, entry.path);
    if (std::remove(path.c_str()) != 0 && errno != ENOTEMPTY && errno != ENOENT) {
      throw system_failure("remove", path);
    }
  }
  std::optional<Draft> beside;  // Any folder may be a filesystem of its own.
  for (const TreeEntry& entry : want) {
    if (draft.empty()) {
      throw_if_interrupted();
    }
    if (const TreeEntry* present = find_entry(have, entry.path); present != nullptr && *present == entry) {
      continue;
    }
    const std::string path = join_path(folder, entry.path);
    if (entry.content.is_folder()) {
      make_folders(path);
      continue;
    }
    if (draft.empty() && (!beside || parent_path(beside->path()) != parent_path(path))) {
      beside.emplace(store.scratch(), path);
    }
    const std::string& written = beside ? beside->path() : draft;
    if (entry.content.kind == Content::Kind::Link) {
      make_link(entry.link, written);
    } else if (!store.get_copy(entry.content, written, "", link_above)) {
      return false;
    }
    rename_file(written, path);
  }
  return true;
}

}  // namespace mlbuild
