#include "cache/workspace_inputs.h"

#include <unistd.h>

#include <cerrno>
#include <map>
#include <set>

#include "action/code_use.h"
#include "base/path.h"
#include "base/units.h"
#include "environment/host/python_folder.h"

namespace mlbuild {
namespace {

using Kind = ObservedInput::Kind;

/// The names of a longer listing are not kept, so its reason cannot say which came or went.
constexpr size_t kMostNamesKept = 200;

/// Answers questions about one tree.
class TreeReader {
 public:
  explicit TreeReader(const Tree& tree) : tree_(tree) {}

  /// The entries that decide a Listing or a Module.
  std::vector<const TreeEntry*> entries_for(const ObservedInput& input) {
    std::vector<const TreeEntry*> entries;
    if (input.kind == Kind::Listing) {
      for (const TreeEntry& entry : entries_below(tree_, input.name)) {
        if (parent_path(entry.path) == input.name) {
          entries.push_back(&entry);
        }
      }
      return entries;
    }
    // Without the disk, a search by what distributions provide is taken to concern all of them.
    const bool selects = input.detail.starts_with('[') || input.detail.starts_with('{');
    for (const std::string& name : python_folder(input.name).entries_for(selects ? "*-info" : input.detail)) {
      entries.push_back(find_entry(tree_, join_path(input.name, name)));
    }
    return entries;
  }

  /// With `@` after a link's, and `/` after a folder's.
  Strings names_for(const ObservedInput& input) {
    return transformed(entries_for(input), [](const TreeEntry* entry) {
      const char* mark = !entry->link.empty() ? "@" : entry->content.is_folder() ? "/" : "";
      return std::string(file_name(entry->path)) + mark;
    });
  }

  Digest state_of(const ObservedInput& input) {
    if (input.kind == Kind::Variable) {
      return input.state;  // No tree has a say in it.
    }
    if (input.kind == Kind::File || input.kind == Kind::Presence || input.kind == Kind::Code) {
      const TreeEntry* entry = find_entry(tree_, input.name);
      if (entry == nullptr) {
        return {};
      }
      if (is_about_link(input)) {
        return entry->link.empty() ? Digest() : Digest::of(entry->link);
      }
      return Digest::of(input.kind == Kind::Presence ? encode(entry->content.kind) : encode(entry->content));
    }
    if (input.kind == Kind::Tree) {
      return Digest::of(encode(entries_below(tree_, input.name)));
    }
    const Strings names = names_for(input);
    return names.empty() ? Digest() : Digest::of(encode(names));
  }

 private:
  const PythonFolder& python_folder(const std::string& folder) {
    if (!python_folders_.contains(folder)) {
      std::vector<FolderEntry> listing;
      for (const TreeEntry* entry : entries_for({Kind::Listing, folder})) {
        listing.push_back({std::string(file_name(entry->path)),
                           entry->content.is_folder() ? FolderEntry::Type::Folder : FolderEntry::Type::File});
      }
      python_folders_.try_emplace(folder, folder, listing);
    }
    return python_folders_.at(folder);
  }

  const Tree& tree_;
  std::map<std::string, PythonFolder> python_folders_;
};

Change observed_change(Change::Kind kind, std::string name, std::string text) {
  return {Change::Subject::Observed, kind, std::move(name), std::move(text)};
}

/// Names the first entry that came or, if none did, that went.
Change listing_change(const ObservedInput& input, const Strings& now) {
  const std::string subject =
      (input.name.empty() ? "the top folder" : printable(input.name) + "/") + ", which it listed, ";
  const std::vector<std::string_view> before = split(input.detail, '\n');
  const auto is_new = [&](const std::string& name) { return std::ranges::count(before, name) == 0; };
  if (input.state && input.detail.empty()) {
    return observed_change(Change::Kind::Edited, input.name, subject + "has other entries");
  }
  if (const auto came = std::ranges::find_if(now, is_new); came != now.end()) {
    return observed_change(Change::Kind::Added, normal_path(join_path(input.name, *came)),
                           subject + "gained " + printable(*came));
  }
  const auto went = std::ranges::find_if(before, [&](std::string_view name) { return !contains(now, name); });
  const std::string name(went != before.end() ? *went : "an entry");
  return observed_change(Change::Kind::Removed, normal_path(join_path(input.name, name)),
                         subject + "lost " + printable(name));
}

Change change_of(const ObservedInput& input, const Digest& now, TreeReader& reader) {
  if (input.kind == Kind::Listing) {
    return listing_change(input, reader.names_for(input));
  }
  if (input.kind == Kind::Tree) {
    return observed_change(Change::Kind::Edited, input.name,
                           input.name.empty() ? "a file under may_read changed"
                                              : "a file in " + printable(input.name) + "/ changed");
  }
  const bool is_module = input.kind == Kind::Module;
  const std::string name = is_module ? join_path(input.name, input.detail) : input.name;
  const std::string subject = (is_module              ? "Python module "
                               : is_about_link(input) ? "the link "
                                                      : "") +
                              printable(name);
  return !input.state ? observed_change(Change::Kind::Added, name, subject + " appeared")
         : now        ? observed_change(Change::Kind::Edited, name, subject + " changed")
                      : observed_change(Change::Kind::Removed, name, subject + " is gone");
}

/// For each entry of the tree, whether all of it counts.
std::vector<bool> read_entries(const ObservedInputs& inputs, const Tree& tree) {
  std::vector<bool> read(tree.size());
  for (const ObservedInput& input : inputs) {
    if (const TreeEntry* entry =
            input.kind == Kind::File || input.kind == Kind::Code ? find_entry(tree, input.name) : nullptr) {
      read[entry - tree.data()] = true;
    }
    for (const TreeEntry& entry :
         input.kind == Kind::Tree ? entries_below(tree, input.name) : std::span<const TreeEntry>()) {
      read[&entry - tree.data()] = true;
    }
  }
  return read;
}

/// A use of every function in the entry's text.
CodeUse whole_file(const TreeEntry& entry, const CodeUse& before) {
  return {entry.content.digest, before.minor_versions, {}, {0}, before.executed};
}

/// Without their states. Of each file, only the most that was learnt is kept.
ObservedInputs inputs_in(const Trace& trace, const Tree& tree) {
  ObservedInputs inputs;
  std::map<std::string, CodeUse> code;
  std::map<std::string, std::string> unfinished_loads;  // Paths by token.
  std::set<std::string> read;
  for (const Access* access : workspace_accesses(trace)) {
    if (access->kind == Access::Kind::Code && access->detail.starts_with('<')) {
      unfinished_loads[access->detail.substr(1)] = access->path;
    } else if (access->kind == Access::Kind::Code && access->detail.starts_with('>')) {
      unfinished_loads.erase(access->detail.substr(1));
    } else if (access->kind == Access::Kind::Code) {
      code[access->path].add(access->detail);
    } else if (access->kind == Access::Kind::Lookup) {
      read.insert(access->path);
    } else {
      inputs.push_back({access->kind == Access::Kind::Presence  ? Kind::Presence
                        : access->kind == Access::Kind::Listing ? Kind::Listing
                        : access->kind == Access::Kind::Module  ? Kind::Module
                                                                : Kind::Tree,
                        access->path, access->detail});
    }
  }
  for (const auto& [token, path] : unfinished_loads) {
    read.insert(path);
  }
  for (auto& [path, use] : code) {
    const TreeEntry* entry = find_entry(tree, path);
    if (entry == nullptr || !is_compared_by_function(*entry) || use.minor_versions.size() != 1 ||
        read.contains(path)) {
      read.insert(path);
    } else {
      use.text = entry->content.digest;
      inputs.push_back({Kind::Code, path, use.words()});
      inputs.push_back({Kind::Presence, path});
    }
  }
  std::erase_if(inputs, [&](const ObservedInput& input) {
    return input.kind == Kind::Presence && !is_about_link(input) && read.contains(input.name);
  });
  for (const std::string& path : read) {
    inputs.push_back({Kind::File, path});
  }
  return inputs;
}

}  // namespace

bool is_compared_by_function(const TreeEntry& entry) {
  return entry.content.is_file() && entry.content.size <= kMiB;
}

ObservedInputs with_states(ObservedInputs inputs, const Tree& tree) {
  TreeReader reader(tree);
  for (ObservedInput& input : inputs) {
    input.state = reader.state_of(input);
    if (input.kind == Kind::Listing) {
      const Strings names = reader.names_for(input);
      input.detail = names.size() <= kMostNamesKept ? join(names, "\n") : "";
    }
  }
  sort_unique(inputs);
  return inputs;
}

std::vector<const Access*> workspace_accesses(const Trace& trace) {
  std::vector<const Access*> kept;
  for (const Access& access : trace) {
    if (access.in_workspace && access.kind == Access::Kind::PythonStarted) {
      std::erase_if(kept, [&](const Access* earlier) {
        return earlier->kind == Access::Kind::Listing && earlier->process == access.process &&
               earlier->path == access.path;
      });
    } else if (access.in_workspace && access.kind != Access::Kind::Variable) {
      kept.push_back(&access);
    }
  }
  return kept;
}

ObservedInputs workspace_inputs_of(const Trace& trace, bool complete, const Tree& tree) {
  return with_states(complete ? inputs_in(trace, tree) : ObservedInputs{{Kind::Tree, ""}}, tree);
}

std::vector<ChangedInput> changed_inputs(const ObservedInputs& inputs, const Tree& tree) {
  TreeReader reader(tree);
  std::vector<ChangedInput> changed;
  for (const ObservedInput& input : inputs) {
    if (const Digest now = reader.state_of(input); now != input.state) {
      changed.push_back({&input, change_of(input, now, reader)});
    }
  }
  return changed;
}

ObservedInputs as_they_are_now(ObservedInputs inputs, const Tree& tree) {
  TreeReader reader(tree);
  for (ObservedInput& input : inputs) {
    const TreeEntry* entry = find_entry(tree, input.name);
    if (input.kind == Kind::Code && (entry == nullptr || !is_compared_by_function(*entry))) {
      input = {Kind::File, input.name};
    } else if (input.kind == Kind::Code && reader.state_of(input) != input.state) {
      input.detail = whole_file(*entry, CodeUse::parse(input.detail)).words();
    }
  }
  return with_states(std::move(inputs), tree);
}

ObservedInputs everything_in(const Tree& tree, const ObservedInputs& before) {
  std::map<std::string, CodeUse> code;
  for (const ObservedInput& input : before) {
    if (input.kind == Kind::Code) {
      code[input.name] = CodeUse::parse(input.detail);
    }
  }
  ObservedInputs inputs{{Kind::Listing, ""}};
  for (const TreeEntry& entry : tree) {
    if (const auto use = code.find(entry.path); use != code.end() && is_compared_by_function(entry)) {
      inputs.push_back({Kind::Code, entry.path, whole_file(entry, use->second).words()});
      inputs.push_back({Kind::Presence, entry.path});
    } else {
      inputs.push_back({entry.content.is_folder() ? Kind::Listing : Kind::File, entry.path});
    }
  }
  return with_states(std::move(inputs), tree);
}

std::vector<UsedInput> files_read(const ObservedInputs& inputs, const Tree& tree) {
  const std::vector<bool> read = read_entries(inputs, tree);
  std::vector<UsedInput> files;
  for (size_t i = 0; i < tree.size(); ++i) {
    if (read[i] && tree[i].content.is_file()) {
      files.push_back({"source", tree[i].path, tree[i].path, tree[i].content, ""});
    }
  }
  return files;
}

Tree used_part(const ObservedInputs& inputs, const Tree& tree) {
  const std::vector<bool> read = read_entries(inputs, tree);
  std::vector<bool> seen = read;
  std::vector<bool> followed = read;
  TreeReader reader(tree);
  for (const ObservedInput& input : inputs) {
    if (input.kind == Kind::Listing || input.kind == Kind::Module) {
      std::ranges::for_each(reader.entries_for(input),
                            [&](const TreeEntry* entry) { seen[entry - tree.data()] = true; });
    } else if (const TreeEntry* entry =
                   input.kind == Kind::Presence ? find_entry(tree, input.name) : nullptr) {
      seen[entry - tree.data()] = true;
      followed[entry - tree.data()] = followed[entry - tree.data()] || !is_about_link(input);
    }
  }
  Tree part;
  for (size_t i = tree.size(); i-- > 0;) {
    const bool holds_some = !part.empty() && is_within(part.back().path, tree[i].path);
    if (!seen[i] && !holds_some) {
      continue;
    }
    const TreeEntry& entry = tree[i];
    if (entry.content.kind == Content::Kind::Link || (!entry.link.empty() && !followed[i] && !holds_some)) {
      part.push_back({entry.path, {Content::Kind::Link}, entry.link});
    } else if (read[i] || entry.content.is_folder()) {
      part.push_back({entry.path, entry.content, ""});
    } else {
      part.push_back({entry.path, {entry.content.kind, Digest::of(""), 0}, ""});
    }
  }
  std::ranges::reverse(part);
  return part;
}

std::vector<UsedInput> keep_files_read(const ObservedInputs& inputs, const Tree& tree,
                                       const std::string& folder, Store& store) {
  std::vector<UsedInput> files = files_read(inputs, tree);
  constexpr size_t kMostKept = 1000;
  const bool has_data = files.size() > kMostKept;
  std::erase_if(files, [&](const UsedInput& file) {
    const bool is_data =
        file.content.size > kMiB || (has_data && !file.name.ends_with(".py") && !file.name.ends_with(".sh"));
    const std::string path = join_path(folder, file.name);
    // A step that tried to read a placeholder, or a file closed to its user, got no bytes.
    const bool is_closed = access(path.c_str(), R_OK) != 0 && errno == EACCES;
    return is_data || is_closed || store.put_copy(path, file.content.digest, Store::Shelf::Sources);
  });
  return files;
}

}  // namespace mlbuild
