#include "workspace/glob.h"

#include <set>

#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

using Parts = std::vector<std::string_view>;

/// The indexes of the pattern's parts that the next name may match; the size means "matched".
using Positions = std::set<size_t>;

Positions with_skips(const Parts& parts, Positions positions) {
  for (const size_t position : positions) {
    // A final `**` must match something, or `a/**` would be the folder `a` with its hidden files.
    if (position + 1 < parts.size() && parts[position] == "**") {
      positions.insert(position + 1);
    }
  }
  return positions;
}

Positions advance(const Parts& parts, const Positions& positions, std::string_view name, bool hidden) {
  Positions next;
  for (const size_t position : positions) {
    if (position == parts.size() || (hidden && parts[position].starts_with('*'))) {
      continue;
    }
    if (parts[position] == "**") {
      next.insert(position);
    }
    if (name_matches(parts[position], name)) {
      next.insert(position + 1);
    }
  }
  return with_skips(parts, std::move(next));
}

struct Walker {
  const std::string& root;
  Parts parts;
  const std::function<std::vector<FolderEntry>(const std::string&)>& list;
  std::set<std::pair<uint64_t, uint64_t>> open;
  Strings matches;

  void walk(const std::string& folder, const Positions& positions) {
    const std::string full = join_path(root, folder);
    const FileStatus status = status_of(full);
    const std::pair identity(status.device, status.inode);
    if (!open.insert(identity).second) {
      return;  // A link leads back to a folder above.
    }
    for (const FolderEntry& entry : list ? list(full) : list_folder(full)) {
      Positions next = advance(parts, positions, entry.name, entry.name.starts_with('.'));
      if (next.empty() || entry.name == "mlbuild-out" || entry.name == "__pycache__") {
        continue;
      }
      const std::string path = join_path(folder, entry.name);
      const bool is_folder =
          entry.type == FolderEntry::Type::Folder ||
          (entry.type == FolderEntry::Type::Link && status_of(join_path(root, path)).is_folder());
      const bool matched = next.erase(parts.size()) > 0;
      if (matched && entry.type != FolderEntry::Type::Other && !(is_folder && parts.back() == "**")) {
        matches.push_back(path);
      } else if (is_folder && !next.empty()) {
        walk(path, next);
      }
    }
    open.erase(identity);
  }
};

}  // namespace

bool name_matches(std::string_view pattern, std::string_view name) {
  const size_t first = pattern.find('*');
  if (first == std::string_view::npos) {
    return pattern == name;
  }
  const size_t last = pattern.rfind('*');
  const std::string_view tail = pattern.substr(last + 1);
  if (name.size() < first + tail.size() || !name.starts_with(pattern.substr(0, first)) ||
      !name.ends_with(tail)) {
    return false;
  }
  name = name.substr(first, name.size() - first - tail.size());
  for (const std::string_view piece : split(pattern.substr(first, last - first), '*')) {
    const size_t at = name.find(piece);
    if (at == std::string_view::npos) {
      return false;
    }
    name.remove_prefix(at + piece.size());
  }
  return true;
}

GlobReach glob_reach(std::string_view pattern, std::string_view path) {
  const Parts parts = split(pattern, '/');
  Positions positions = with_skips(parts, {0});
  for (const std::string_view name : split(path, '/')) {
    if (positions.contains(parts.size())) {
      break;
    }
    positions = advance(parts, positions, name, false);
  }
  if (positions.contains(parts.size())) {
    return GlobReach::Whole;
  }
  return positions.empty() ? GlobReach::None : GlobReach::Below;
}

Strings expand_glob(const std::string& root, std::string_view pattern,
                    const std::function<std::vector<FolderEntry>(const std::string&)>& list) {
  Walker walker{root, split(pattern, '/'), list};
  std::string start;
  size_t position = 0;
  for (; position + 1 < walker.parts.size() && !contains(walker.parts[position], "*"); ++position) {
    start = join_path(start, walker.parts[position]);
  }
  walker.walk(start, with_skips(walker.parts, {position}));
  return std::move(walker.matches);
}

}  // namespace mlbuild
