#include "store/tree_files.h"

#include <algorithm>
#include <atomic>

#include "base/parallel.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "os/process/interrupt.h"

namespace mlbuild {

void for_each_file(const Tree& tree, const std::function<void(const TreeEntry&)>& visit) {
  // Batches of neighbours keep the threads in different folders, and so off each other's locks.
  parallel_for(tree.size(), std::clamp<size_t>(tree.size() / 16, 32, 2048), [&](size_t i) {
    if (tree[i].content.is_file()) {
      visit(tree[i]);
    }
  });
}

bool write_folder(const Tree& tree, const std::string& to, const FileMaker& make_file) {
  make_folders(to);
  for (const TreeEntry& entry : tree) {
    if (entry.content.is_folder()) {
      make_folders(join_path(to, entry.path));
    } else if (entry.content.kind == Content::Kind::Link) {
      make_link(entry.link, join_path(to, entry.path));
    }
  }
  std::atomic<bool> is_whole = true;
  for_each_file(tree, [&](const TreeEntry& entry) {
    // As with the bytes of one file, only a long copy is cut short.
    constexpr ptrdiff_t kLongestQuickCopy = 1000;
    if (&entry - tree.data() > kLongestQuickCopy) {
      throw_if_read_is_interrupted();
    }
    if (is_whole && !make_file(entry, join_path(to, entry.path))) {
      is_whole = false;
    }
  });
  return is_whole;
}

}  // namespace mlbuild
