#include "engine/copy_back.h"

#include "base/encoding.h"
#include "base/path.h"
#include "store/outputs/folder_update.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

/// Keeps one entry for each path.
void sort_by_path(Tree& entries) {
  std::ranges::sort(entries, comes_before, &TreeEntry::path);
  entries.erase(std::ranges::unique(entries, {}, &TreeEntry::path).begin(), entries.end());
}

/// From the root.
std::string written_place(const Target& target, const Output& output, const Result& result, Store& store) {
  if (!contains(output.from, "*")) {
    return output.place_from(target.package());
  }
  const RunRecord record = store.record_of(result).value_or(RunRecord());
  const Fact* fact = find_named(record.facts, std::string(kWroteFact) + output.name);
  if (fact == nullptr || glob_reach(output.place_from(target.package()), fact->value) != GlobReach::Whole) {
    throw failure("its run did not record where it wrote the output " + output.name, "build it with --force");
  }
  return fact->value;
}

Tree wanted_tree(const Target& target, const Result& result, const BuildContext& context) {
  Tree entries;
  for (const Output& output : target.outputs) {
    const Content& content = find_named(result.outputs, output.name)->content;
    const std::string place = normal_path(written_place(target, output, result, context.store));
    if (!content.is_folder()) {
      const std::string placed = context.outputs.path_of(target.label, output.path);
      entries.push_back({place, content, content.is_file() ? "" : read_link(placed)});
      continue;
    }
    const auto tree = context.store.get_tree(content, context.outputs.path_of(target.label, output.path));
    if (!tree) {
      throw failure("the store has lost the output " + output.name, "build it with --force");
    }
    entries.push_back({place, {Content::Kind::Folder}, ""});
    for (const TreeEntry& entry : *tree) {
      entries.push_back({join_path(place, entry.path), entry.content, entry.link});
    }
  }
  sort_by_path(entries);  // One output may be from a folder that is another.
  return assemble_tree(std::move(entries)).tree;
}

bool is_on_disk(const TreeEntry& entry, const BuildContext& context) {
  const std::string path = join_path(context.workspace.root, entry.path);
  FileStatus status = link_status_of(path);
  if (entry.content.is_file()) {
    return status.is_file() && status.size == entry.content.size &&
           context.store.digests().of(path, status).digest == entry.content.digest;
  }
  return entry.content.is_folder() ? status.is_folder() : status.is_link() && read_link(path) == entry.link;
}

}  // namespace

Strings copy_back(const Target& target, const Result& result, const BuildContext& context) {
  const std::string& root = context.workspace.root;
  const std::string folder = context.workspace.state_folder() + "/copied-back";
  const std::string list = join_path(folder, Digest::of(target.label.text()).hex());
  const FileLock lock = context.store.layout().lock_key({Digest::of(list)}, {});
  const Tree listed = unseal<Tree>(try_read_file(list).value_or("")).value_or(Tree());
  Tree own;
  std::ranges::copy_if(listed, std::back_inserter(own),
                       [&](const auto& entry) { return is_on_disk(entry, context); });
  sort_by_path(own);

  Tree placed;
  Strings left;
  for (const TreeEntry& entry : wanted_tree(target, result, context)) {
    const std::string path = join_path(root, entry.path);
    if (!left.empty() && is_within(entry.path, left.back())) {
      continue;
    }
    if (find_entry(own, entry.path) != nullptr || !link_status_of(path).exists()) {
      placed.push_back(entry);
    } else if (entry.content.is_folder() ? !status_of(path).is_folder() : !is_on_disk(entry, context)) {
      left.push_back(entry.path);
    }
  }
  if (placed == listed && own.size() == listed.size()) {
    return left;
  }
  // After a kill, each file is the old one or the new.
  Tree either = own;
  either.insert(either.end(), placed.begin(), placed.end());
  make_folders(folder);
  replace_file(list, seal(either));
  const FileLock contents = context.store.layout().lock_contents(FileLock::Mode::Shared);
  if (!update_folder(root, own, placed, context.store, "")) {
    throw failure("the store has lost some of its outputs", "build it with --force");
  }
  replace_file(list, seal(placed));
  return left;
}

}  // namespace mlbuild
