#include "store/outputs/foreign_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "base/path.h"
#include "base/unless_failed.h"
#include "store/outputs/output_content.h"

namespace mlbuild {
namespace {

/// The labels whose `output_folder` this may be.
std::vector<Label> labels_at(std::string_view folder) {
  const std::string_view above = parent_path(folder);
  const std::string_view family = file_name(above).substr(0, file_name(above).find('.'));
  return {{std::string(above), std::string(file_name(folder))},
          {std::string(parent_path(above)), fmt::format("{}[{}]", family, file_name(folder))}};
}

class Finder {
 public:
  Finder(const std::string& top, const PlacedOutputs& placed, Store& store)
      : top_(top), placed_(placed), store_(store) {}

  Strings found;

  void expect(const std::string& folder, const std::vector<MadeOutput>& outputs) {
    for (const MadeOutput& output : outputs) {
      outputs_[join_path(folder, output.path)].push_back(output.content);
    }
  }

  void visit(const std::string& path) {
    if (const auto known = outputs_.find(path); known != outputs_.end()) {
      visit_output(path, known->second);
    } else if (link_status_of(full(path)).is_folder()) {
      for (const Label& label : placed_ ? labels_at(path) : std::vector<Label>()) {
        expect(path, placed_(label));
      }
      for (const FolderEntry& entry : list(path)) {
        visit(join_path(path, entry.name));
      }
    } else if (link_status_of(full(path)).exists()) {
      found.push_back(path);
    }
  }

 private:
  using Trees = std::vector<std::shared_ptr<const Tree>>;

  std::string full(const std::string& path) const { return join_path(top_, path); }

  std::vector<FolderEntry> list(const std::string& folder) const {
    if (const FileStatus status = link_status_of(full(folder)); (status.mode & S_IRWXU) != S_IRWXU) {
      chmod(full(folder).c_str(), status.mode | S_IRWXU);
    }
    std::vector<FolderEntry> entries = list_folder(full(folder));
    std::erase_if(entries, [](const FolderEntry& entry) { return entry.name == "__pycache__"; });
    return entries;
  }

  /// Of kind None if it cannot be read.
  Content content_at(const std::string& path) const {
    return unless_failed([&] { return output_content(full(path), store_.digests()); }).value_or(Content());
  }

  void visit_output(const std::string& path, const std::vector<Content>& expected) {
    const Content content = content_at(path);
    if (std::ranges::count(expected, content) > 0 || is_stored_output(content, store_)) {
      return;
    }
    Trees trees;
    for (const Content& folder : expected) {
      if (std::shared_ptr<const Tree> tree = folder.is_folder() ? store_.get_tree(folder.digest) : nullptr) {
        trees.push_back(std::move(tree));
      }
    }
    visit_entry(path, "", trees);
  }

  void visit_entry(const std::string& output, const std::string& below, const Trees& trees) {
    const std::string path = join_path(output, below);
    const FileStatus status = link_status_of(full(path));
    const auto has_it = [&](const std::shared_ptr<const Tree>& tree) {
      const TreeEntry* entry = find_entry(*tree, below);
      return entry != nullptr &&
             (status.is_link() ? entry->link == read_link(full(path)) : entry->content == content_at(path));
    };
    if (status.is_folder()) {
      for (const FolderEntry& entry : list(path)) {
        visit_entry(output, join_path(below, entry.name), trees);
      }
    } else if (status.exists() && std::ranges::none_of(trees, has_it)) {
      found.push_back(path);
    }
  }

  const std::string& top_;
  const PlacedOutputs& placed_;
  Store& store_;
  std::unordered_map<std::string, std::vector<Content>> outputs_;
};

}  // namespace

bool is_stored_output(const Content& content, const Store& store) {
  return content.digest && status_of(store.layout().blob(content.digest)).exists();
}

Strings find_foreign_files(const std::string& output_folder, const std::string& path,
                           const std::vector<MadeOutput>& coming, const PlacedOutputs& placed, Store& store) {
  Finder finder(output_folder, placed, store);
  finder.expect(path, coming);
  finder.visit(path);
  return std::move(finder.found);
}

}  // namespace mlbuild
