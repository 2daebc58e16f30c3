#include "store/unnamed_outputs.h"

#include <fmt/format.h>
#include <algorithm>
#include <map>

#include "base/encoding.h"
#include "base/error.h"
#include "base/path.h"

namespace mlbuild {
namespace {

/// With paths from the target's folder.
Tree entries_of(const MadeOutput& output, Store& store) {
  const Content& content = output.content;
  if (content.is_file()) {
    return {{output.path, content, ""}};
  }
  if (!content.is_folder()) {
    if (std::optional<std::string> link = store.get_bytes(content.digest)) {
      return {{output.path, {Content::Kind::Link}, std::move(*link)}};
    }
  } else if (const std::shared_ptr<const Tree> tree = store.get_tree(content.digest)) {
    return transformed(*tree, [&](const TreeEntry& entry) {
      return TreeEntry{join_path(output.path, entry.path), entry.content, entry.link};
    });
  }
  throw failure(fmt::format("the store lost {} during this build", printable(output.path)), "build again");
}

}  // namespace

void add_unnamed_outputs(const Tree& tree, std::vector<MadeOutput>& outputs, Store& store) {
  const Strings named = transformed(outputs, &MadeOutput::path);
  for (size_t i = 0; i < tree.size(); ++i) {
    const TreeEntry& entry = tree[i];
    if (std::ranges::any_of(named, [&](const std::string& path) { return is_within(path, entry.path); })) {
      continue;
    }
    Content content = entry.content;
    if (content.is_folder()) {
      const Tree below = subtree(tree, entry.path);
      store.put_bytes(encode(below));
      content = content_of(below);
      i += below.size();
    } else if (!content.is_file()) {
      content.digest = store.put_bytes(entry.link);
    }
    outputs.push_back({"", entry.path, content});
  }
}

void unite_unnamed_outputs(std::span<const Result> results, std::vector<MadeOutput>& outputs, Store& store) {
  std::map<std::string, TreeEntry> files;
  for (const Result& result : results) {
    for (const MadeOutput& output : unnamed_outputs(result.outputs)) {
      for (const TreeEntry& entry : entries_of(output, store)) {
        if (!entry.content.is_folder()) {
          files[entry.path] = entry;
        }
      }
    }
  }
  AssembledTree whole;
  // A file gives way to a folder of the same name.
  do {
    files.erase(whole.clash);
    whole = assemble_tree(transformed(files, [](const auto& file) { return file.second; }));
  } while (!whole.clash.empty());
  add_unnamed_outputs(whole.tree, outputs, store);
}

bool unnamed_outputs_fit(const std::vector<MadeOutput>& outputs) {
  const auto stays_inside = [](const MadeOutput& output) {
    const std::string& path = output.path;
    return output.name.empty() && !path.empty() && !leaves_folder(path) && normal_path(path) == path &&
           path.find('\0') == std::string::npos;
  };
  const auto as_file = [](const MadeOutput& output) { return TreeEntry{output.path, {Content::Kind::File}}; };
  return std::ranges::all_of(unnamed_outputs(outputs), stays_inside) &&
         assemble_tree(transformed(outputs, as_file)).clash.empty();
}

}  // namespace mlbuild
