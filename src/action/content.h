#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "base/digest.h"

namespace mlbuild {

/// All that a step can tell about a file or folder, apart from its name.
struct Content {
  enum class Kind : uint8_t { None, File, Executable, Folder, Link };

  Kind kind = Kind::None;
  Digest digest;      ///< Of a file's bytes, a link's text, or a folder's encoded Tree.
  uint64_t size = 0;  ///< For a folder, of all its files.

  bool is_file() const { return kind == Kind::File || kind == Kind::Executable; }
  bool is_folder() const { return kind == Kind::Folder; }

  bool operator==(const Content&) const = default;
  static auto fields(auto& self) { return std::tie(self.kind, self.digest, self.size); }
};

struct TreeEntry {
  std::string path;
  Content content;  ///< For a folder or link, only the kind.
  std::string
      link;  ///< Among the files of `may_read`, a link's `content` is that of what it leads to, if any.

  bool operator==(const TreeEntry&) const = default;
  static auto fields(auto& self) { return std::tie(self.path, self.content, self.link); }
};

/// Everything below a folder, depth first, with each folder's entries sorted by name.
using Tree = std::vector<TreeEntry>;

/// Whether a folder's entry is the state of git, mlbuild, Python or Jupyter, which no step sees.
inline bool is_never_a_source(std::string_view name) {
  return name == ".git" || name == ".mlbuild" || name == "mlbuild-out" || name == "__pycache__" ||
         name == ".ipynb_checkpoints";
}

/// The order of a tree's paths.
bool comes_before(std::string_view first, std::string_view second);

/// The entry with this path, or null.
const TreeEntry* find_entry(const Tree& tree, std::string_view path);

/// All that is below a folder of the tree; for the empty path, the whole.
std::span<const TreeEntry> entries_below(const Tree& tree, std::string_view folder);

/// The entries below a folder, with paths that start there.
Tree subtree(const Tree& tree, std::string_view folder);

struct AssembledTree {
  Tree tree;
  std::string clash;  ///< If not empty, a path that two entries claim, and the tree is of no use.
};

/// The tree that holds these entries, which may come in any order, and the folders above them.
AssembledTree assemble_tree(Tree entries);

Content content_of(const Tree& tree);

/// Refuses a tree with a path that leaves it, or that has anything but a folder above it.
std::optional<Tree> decode_tree(std::string_view bytes);

/// "a.txt changed", "b.txt added" and "c.txt removed", for each path that differs.
std::vector<std::string> tree_differences(const Tree& before, const Tree& after);

}  // namespace mlbuild
