#include "action/content.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <unordered_set>

#include "base/encoding.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/text.h"

namespace mlbuild {

/// Depth first is the order of the paths if `/` comes before every other letter.
bool comes_before(std::string_view first, std::string_view second) {
  const auto rank = [](char letter) { return letter == '/' ? 0 : static_cast<unsigned char>(letter); };
  return std::ranges::lexicographical_compare(first, second, {}, rank, rank);
}

const TreeEntry* find_entry(const Tree& tree, std::string_view path) {
  const auto found = std::ranges::lower_bound(tree, path, comes_before, &TreeEntry::path);
  return found != tree.end() && found->path == path ? &*found : nullptr;
}

std::span<const TreeEntry> entries_below(const Tree& tree, std::string_view folder) {
  const TreeEntry* entry = find_entry(tree, folder);
  if (entry == nullptr) {
    return folder.empty() ? std::span(tree) : std::span<const TreeEntry>();
  }
  const std::span<const TreeEntry> rest(entry + 1, tree.data() + tree.size());
  return {rest.begin(), std::ranges::partition_point(
                            rest, [&](const TreeEntry& next) { return is_within(next.path, folder); })};
}

Tree subtree(const Tree& tree, std::string_view folder) {
  return transformed(entries_below(tree, folder), [&](const TreeEntry& entry) {
    return TreeEntry{std::string(path_below(entry.path, folder)), entry.content, entry.link};
  });
}

AssembledTree assemble_tree(Tree entries) {
  std::ranges::sort(entries, comes_before, &TreeEntry::path);
  Tree tree;
  tree.reserve(entries.size());
  for (TreeEntry& entry : entries) {
    if (!tree.empty() && is_within(entry.path, tree.back().path)) {
      const bool is_same_path = entry.path == tree.back().path;
      if (!tree.back().content.is_folder() || (is_same_path && !entry.content.is_folder())) {
        return {{}, tree.back().path};
      }
      if (is_same_path) {
        continue;
      }
    }
    for (size_t end = entry.path.find('/'); end != std::string::npos; end = entry.path.find('/', end + 1)) {
      if (const std::string_view folder(entry.path.data(), end);
          tree.empty() || !is_within(tree.back().path, folder)) {
        tree.push_back({std::string(folder), {Content::Kind::Folder, {}, 0}, ""});
      }
    }
    tree.push_back(std::move(entry));
  }
  return {std::move(tree), ""};
}

Content content_of(const Tree& tree) {
  // A list is encoded as its length and then its items, so parts of it can be encoded at once.
  constexpr size_t kPart = 2048;
  Strings parts(tree.size() / kPart + 1);
  std::atomic<uint64_t> size = 0;
  parallel_for(parts.size(), 1, [&](size_t part) {
    Encoder encoder;
    uint64_t part_size = 0;
    for (size_t i = part * kPart; i < std::min(tree.size(), (part + 1) * kPart); ++i) {
      encoder.put(tree[i]);
      part_size += tree[i].content.size;
    }
    parts[part] = encoder.take();
    size += part_size;
  });
  Hasher hasher;
  hasher.update(encode(tree.size()));
  for (const std::string& part : parts) {
    hasher.update(part);
  }
  return {Content::Kind::Folder, hasher.finish(), size};
}

std::optional<Tree> decode_tree(std::string_view bytes) {
  std::optional<Tree> tree = decode<Tree>(bytes);
  if (!tree) {
    return std::nullopt;
  }
  std::unordered_set<std::string_view> folders{""};
  std::unordered_set<std::string_view> seen{""};
  seen.reserve(tree->size());
  for (const TreeEntry& entry : *tree) {
    if (leaves_folder(entry.path) || normal_path(entry.path) != entry.path ||
        entry.path.find('\0') != std::string::npos || !folders.contains(parent_path(entry.path)) ||
        !seen.insert(entry.path).second) {
      return std::nullopt;
    }
    if (entry.content.is_folder()) {
      folders.insert(entry.path);
    }
  }
  return tree;
}

std::vector<std::string> tree_differences(const Tree& before, const Tree& after) {
  std::map<std::string_view, const TreeEntry*> left;
  for (const TreeEntry& entry : before) {
    left.emplace(entry.path, &entry);
  }
  Strings differences;
  for (const TreeEntry& entry : after) {
    const auto old = left.extract(entry.path);
    if (old.empty() || *old.mapped() != entry) {
      differences.push_back(printable(entry.path) + (old.empty() ? " added" : " changed"));
    }
  }
  for (const auto& [path, entry] : left) {
    differences.push_back(printable(path) + " removed");
  }
  return differences;
}

}  // namespace mlbuild
