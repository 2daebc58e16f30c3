#include "engine/lfs_pointers.h"

#include "base/path.h"
#include "base/units.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

void refuse_pointer(const Content& content, const std::string& path, const std::string& origin) {
  if (!content.is_file() || content.size >= kKiB) {
    return;
  }
  const std::string text = read_file(path);
  if (text.starts_with("version https://git-lfs.github.com/spec/") && contains(text, "\noid sha256:")) {
    throw failure(printable(origin) + " is a Git LFS pointer, and a module's LFS files are not downloaded",
                  "get the file with the rule `fetch`; the pointer has its sha256");
  }
}

}  // namespace

void refuse_lfs_pointers(const LocalFile& local, const std::string& origin) {
  refuse_pointer(local.scan.content, local.path, origin);
  for (const TreeEntry& entry : local.scan.tree ? *local.scan.tree : Tree()) {
    refuse_pointer(entry.content, join_path(local.path, entry.path), join_path(origin, entry.path));
  }
}

}  // namespace mlbuild
