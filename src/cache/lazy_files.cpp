#include "cache/lazy_files.h"

#include <map>
#include <set>

#include "base/encoding.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "workspace/git/revision.h"

namespace mlbuild {
namespace {

using Kind = ObservedInput::Kind;

bool counts_bytes(const ObservedInput& input) {
  return input.kind == Kind::File || input.kind == Kind::Code || input.kind == Kind::Tree;
}

/// Whether Python's search for a module or a distribution could meet an entry of this name.
bool may_provide(const std::string& search, std::string_view name) {
  const auto plain = [](std::string_view text) {
    return replace_all(replace_all(lowercase(text), "-", "_"), ".", "_");
  };
  return search.find_first_of("*[{") != std::string::npos || plain(name).starts_with(plain(search));
}

class LazyReader {
 public:
  explicit LazyReader(const Job& job) : job_(job), view_(job.view) {}

  void add(const ObservedInput& input) {
    if (input.kind == Kind::Variable) {
      return;
    }
    add_path(input.name, counts_bytes(input) || input.kind == Kind::Listing);
    if (input.kind == Kind::Tree) {
      add_below(input.name);
    } else if (input.kind == Kind::Listing || input.kind == Kind::Module) {
      for (const std::string& path : paths_in(input.name)) {
        if (input.kind == Kind::Listing || may_provide(input.detail, file_name(path))) {
          add_path(path, false);
        }
      }
    }
  }

  Tree entries() {
    Tree found = transformed(wanted_, [](const auto& wanted) { return TreeEntry{wanted.first, {}, ""}; });
    parallel_for(found.size(), 128, [&](size_t i) {
      TreeEntry& entry = found[i];
      entry.link = job_.readable_folder.empty() ? "" : link_text(full(entry.path));
      entry.content = content_at(entry.path, wanted_.at(entry.path));
      if (!entry.link.empty() && entry.content.kind == Content::Kind::None) {
        entry.content.kind = Content::Kind::Link;
      }
    });
    // Staging makes the folders above the step's own places anyway, so they may or may not be on the disk.
    std::erase_if(found, [&](const TreeEntry& entry) {
      return entry.content.kind == Content::Kind::None ||
             (entry.content.is_folder() && view_.leads_to_own_place(entry.path));
    });
    return found;
  }

 private:
  std::string full(const std::string& path) const { return join_path(job_.readable_folder, path); }

  void add_path(const std::string& path, bool with_bytes) {
    if (const TreeEntry* top = view_.lazy_top(path)) {
      wanted_[path] |= with_bytes;
      // A version's listing may have to be downloaded.
      if (job_.absent_data && (with_bytes || path != top->path) && !absent_.contains(top->path)) {
        absent_[top->path] = job_.absent_data(top->path);
      }
    }
  }

  /// The whole workspace counts where a step cannot be watched, and it is then shown nothing that git
  /// ignores.
  void add_below(const std::string& folder) {
    Strings below = transformed(view_.lazy_below(folder), &TreeEntry::path);
    std::erase_if(below, [&](const std::string& path) {
      return folder.empty() && std::ranges::binary_search(view_.ignored, path);
    });
    for (const std::string& path : view_.lazy_top(folder) != nullptr ? paths_in(folder) : below) {
      add_path(path, true);
      if (content_at(path, false).is_folder() && !leads_above_itself(full(path))) {
        add_below(path);
      }
    }
  }

  const Tree* absent_tree(const std::string& path) const {
    const TreeEntry* top = view_.lazy_top(path);
    const auto found = top != nullptr ? absent_.find(top->path) : absent_.end();
    return found == absent_.end() || found->second.empty() ? nullptr : &found->second;
  }

  /// The lazy entries of a folder.
  const Strings& paths_in(const std::string& folder) {
    const auto [known, is_new] = listings_.try_emplace(folder);
    Strings& paths = known->second;
    if (!is_new) {
      return paths;
    }
    const Tree* absent = absent_tree(folder);
    for (const TreeEntry& entry :
         absent != nullptr ? entries_below(*absent, folder) : view_.lazy_below(folder)) {
      if (parent_path(entry.path) == folder) {
        paths.push_back(entry.path);
      }
    }
    if (view_.lazy_top(folder) != nullptr && !job_.readable_folder.empty()) {
      const auto listing = unless_failed([&] { return list_folder(full(folder)); });
      for (const FolderEntry& entry : listing.value_or(std::vector<FolderEntry>())) {
        paths.push_back(join_path(folder, entry.name));
      }
    }
    std::erase_if(paths, [&](const std::string& path) { return view_.lazy_top(path) == nullptr; });
    return paths;
  }

  Content content_at(const std::string& path, bool with_bytes) const {
    FileStatus status = job_.readable_folder.empty() ? FileStatus() : status_of(full(path));
    if (const Tree* absent = status.exists() ? nullptr : absent_tree(path)) {
      const TreeEntry* entry = find_entry(*absent, path);
      return entry != nullptr ? entry->content : Content();
    }
    // It was there when the build began, or it is on another machine.
    if (const TreeEntry* top = view_.lazy_top(path); !status.exists() && top->path == path) {
      return top->content;
    }
    if (!status.is_file()) {
      return {status.is_folder() ? Content::Kind::Folder : Content::Kind::None};
    }
    // No result that used such a file holds, and the step that runs instead is stopped.
    if (view_.maker_of(path) != nullptr) {
      return {Content::Kind::File, Digest::of("another target's"), 0};
    }
    // Nor does one that used what was written after the build was frozen.
    if (with_bytes && job_.has_waited && status.changed_ns >= view_.frozen_ns) {
      return {Content::Kind::File, Digest::of("changed"), 0};
    }
    const Content kind_alone{status.is_executable() ? Content::Kind::Executable : Content::Kind::File};
    return with_bytes
               ? unless_failed([&] { return job_.digests->of(full(path), status); }).value_or(kind_alone)
               : kind_alone;
  }

  const Job& job_;
  const WorkspaceView& view_;
  std::map<std::string, bool> wanted_;  ///< With whether the bytes count.
  std::map<std::string, Strings> listings_;
  std::map<std::string, Tree> absent_;  ///< By lazy entry.
};

}  // namespace

std::shared_ptr<const Tree> tree_shown(const Job& job, const ObservedInputs& inputs) {
  if (job.view.lazy.empty()) {
    return job.action.readable;
  }
  LazyReader reader(job);
  for (const ObservedInput& input : inputs) {
    reader.add(input);
  }
  Tree entries = reader.entries();
  if (entries.empty()) {
    return job.action.readable;
  }
  std::ranges::copy(*job.action.readable, std::back_inserter(entries));
  return std::make_shared<const Tree>(assemble_tree(std::move(entries)).tree);
}

std::string changed_lazy_file(const Job& job, const ObservedInputs& inputs, const Trace& trace,
                              int64_t since_ns) {
  if (job.view.lazy.empty() || job.readable_folder.empty()) {
    return {};
  }
  std::set<std::string_view> found;
  for (const Access& access : trace) {
    if (access.kind == Access::Kind::Provided) {
      found.insert(access.path);
    }
  }
  for (const ObservedInput& input : inputs) {
    const TreeEntry* top = input.kind == Kind::Variable ? nullptr : job.view.lazy_top(input.name);
    if (top == nullptr) {
      continue;
    }
    if (!top->link.empty() && read_link(join_path(job.readable_folder, top->path)) != top->link) {
      return top->path;
    }
    const std::string path = join_path(job.readable_folder, input.name);
    FileStatus now = is_about_link(input) ? FileStatus() : status_of(path);
    now = now.exists() ? now : link_status_of(path);
    const bool is_listed = input.kind == Kind::Listing || input.kind == Kind::Tree;
    const bool came_or_went = found.contains(input.name) ? !now.exists() : now.changed_ns >= since_ns;
    if (now.is_folder() ? is_listed && now.modified_ns >= since_ns && now.changed_ns >= since_ns
                        : came_or_went || (counts_bytes(input) && now.changed_ns >= since_ns)) {
      return input.name;
    }
  }
  return {};
}

RecordedReads lazy_reads(const Job& job, const ObservedInputs& inputs, const Workspace& workspace) {
  RecordedReads reads;
  WorkspaceReader reader(workspace, reads);
  std::set<std::string_view> listed;
  for (const ObservedInput& input : inputs) {
    if (input.kind == Kind::Variable || job.view.lazy_top(input.name) == nullptr) {
      continue;
    }
    const std::string path = workspace.on_disk(input.name);
    if (is_about_link(input)) {
      reader.link(input.name);
    } else if (input.kind == Kind::Listing || input.kind == Kind::Module) {
      if (listed.insert(input.name).second && reader.exists(path) && !reader.is_file(path)) {
        unless_failed([&] { return reader.list(input.name); });
      }
    } else if (input.kind == Kind::Tree || (reader.is_file(path) && counts_bytes(input))) {
      const auto scan = unless_failed([&] { return scan_source(path, *job.digests); });
      reads.push_back(
          {RecordedRead::Kind::Source, input.name, scan ? answer_for(scan->content) : RecordedRead::kFailed});
    }
  }
  return reads;
}

}  // namespace mlbuild
