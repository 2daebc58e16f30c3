#include "engine/inputs/readable_files.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "cache/time_queries.h"
#include "cache/variable_inputs.h"
#include "os/fs/draft.h"
#include "workspace/git/revision.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

constexpr Content kFolderEntry{Content::Kind::Folder, {}, 0};

/// Past these, a file or folder is taken for data. A folder's own size tells without listing it.
constexpr uint64_t kLargestCopied = kMiB;
constexpr uint64_t kLargestListing = 256 * kKiB;
constexpr size_t kMostIgnored = 2000;

class ReadableScanner {
 public:
  ReadableScanner(const Workspace& workspace, const std::vector<SourcePattern>& patterns,
                  const GitIgnore& git)
      : workspace_(workspace), git_(git) {
    view_.frozen_ns = unix_nanoseconds();
    for (const SourcePattern& pattern : patterns) {
      (pattern.excludes ? view_.hidden : view_.covered).push_back(pattern.path);
    }
    for (const std::string& own : {workspace.store_folder(), join_path(workspace.top, kTrackingFolder)}) {
      if (is_within(own, workspace.root_on_host())) {
        view_.hidden.emplace_back(path_below(own, workspace.root_on_host()));
      }
    }
  }

  ReadableFiles run(FileDigests& digests) {
    // Scans start at what the entries name. From the root, each package would list all the others.
    Strings starts = transformed(view_.covered, [](const std::string& glob) {
      const size_t star = glob.find('*');
      return std::string(star == std::string::npos ? glob : parent_path(glob.substr(0, star + 1)));
    });
    sort_unique(starts);
    for (const std::string& start : starts) {
      const auto is_above = [&](const std::string& other) {
        return other != start && is_within(start, other);
      };
      for (std::string_view above = start; !above.empty() && !leaves_folder(start);) {
        above = parent_path(above);
        if (status_of(full(join_path(above, "BUILD.toml"))).exists()) {
          packages_.emplace_back(above);
        }
      }
      if (start.empty()) {
        enter(start);
      } else if (!leaves_folder(start) && std::ranges::none_of(starts, is_above) &&
                 std::ranges::none_of(split(start, '/'), is_never_a_source)) {
        visit(start, FolderEntry::Type::Other);  // Its status tells what it is.
      }
    }
    for (const TrackedPath& tracked : workspace_.tracked()) {
      if (view_.covers(tracked.path) && !view_.hides(tracked.path) && workspace_.is_absent(tracked)) {
        add_lazy(tracked.path, tracked.content.kind, true);
      }
    }
    digest_files(digests);
    std::ranges::sort(view_.lazy, {}, &TreeEntry::path);
    std::ranges::sort(view_.ignored);
    sort_unique(packages_);
    Strings tracked;
    for (const Tree* entries : {&entries_, &view_.lazy}) {
      for (const TreeEntry& entry : *entries) {
        if (entry.content.is_file() && git_.tracks(entry.path, false)) {
          tracked.push_back(entry.path);
        }
      }
    }
    for (const TreeEntry& entry : view_.lazy) {
      if (entry.content.is_folder()) {
        std::ranges::move(git_.tracked_in(entry.path), std::back_inserter(tracked));
      }
    }
    std::ranges::sort(tracked);
    return {std::make_shared<const Tree>(assemble_tree(std::move(entries_)).tree), std::move(view_),
            std::move(packages_), std::move(tracked)};
  }

 private:
  enum class Entered : uint8_t { Yes, No, FoundIgnoredData };

  std::string full(const std::string& path) const { return join_path(workspace_.root, path); }

  /// Whether an entry is the path or leads through it.
  bool is_named(const std::string& path) const {
    return std::ranges::any_of(view_.covered, [&](const std::string& glob) { return is_within(glob, path); });
  }

  bool leads_to_covered(const std::string& folder) const {
    return std::ranges::any_of(
        view_.covered, [&](const std::string& glob) { return glob_reach(glob, folder) == GlobReach::Below; });
  }

  void add_lazy(const std::string& path, Content::Kind kind, bool is_ignored, bool is_link = false) {
    view_.lazy.push_back({path, {kind, {}, 0}, is_link ? read_link(full(path)) : ""});
    ignored_met_ += is_ignored ? 1 : 0;
    if (is_ignored && !is_named(path)) {
      view_.ignored.push_back(path);
    }
    if (const std::string folder(parent_path(path)); !folder.empty()) {
      entries_.push_back({folder, kFolderEntry, ""});
    }
  }

  void visit(const std::string& path, FolderEntry::Type type) {
    using Type = FolderEntry::Type;
    const FileStatus status = type == Type::File ? FileStatus{.mode = S_IFREG} : status_of(full(path));
    const bool is_covered = view_.covers(path);
    const bool is_link = type == Type::Link && !link_text(full(path)).empty();
    if (view_.hides(path) || (!status.is_folder() && (!is_covered || (!status.is_file() && !is_link)))) {
      return;
    }
    if (!status.is_folder()) {
      const bool is_ignored = git_.ignores(path, false);
      if (is_mlbuilds_own(file_name(path)) && !is_named(path)) {
        return;
      }
      if (is_ignored || is_link) {
        add_lazy(path, status.is_file() ? Content::Kind::File : Content::Kind::Link, is_ignored, is_link);
      } else {
        entries_.push_back({path, {}, ""});
      }
    } else if (!is_named(path) && (status_of(full(path) + "/pyvenv.cfg").exists() ||
                                   status_of(full(path) + "/conda-meta").exists())) {
      if (is_covered) {
        view_.installations.push_back(path);
      }
    } else if (is_covered) {
      visit_covered_folder(path, status, is_link);
    } else if (leads_to_covered(path) && !leads_above_itself(full(path))) {
      enter(path);
    }
  }

  void visit_covered_folder(const std::string& path, const FileStatus& status, bool is_link) {
    const bool is_ignored =
        git_.ignores(path, true) || std::ranges::count(workspace_.tracked(), path, &TrackedPath::path) > 0;
    // After so many ignored files, the folders that git does not know are likely to hold more of them.
    const bool is_data =
        status.size > kLargestListing || (ignored_met_ > kMostIgnored && !git_.tracks(path, true));
    const bool is_lazy =
        is_ignored || is_link || (is_data && !status_of(full(path) + "/BUILD.toml").exists());
    const Entered entered = is_lazy ? Entered::No : enter(path, true);
    if (entered == Entered::Yes) {
      entries_.push_back({path, kFolderEntry, ""});
    } else {
      add_lazy(path, Content::Kind::Folder,
               is_ignored || entered == Entered::FoundIgnoredData || git_.ignores(path + "/any", false),
               is_link);
    }
  }

  bool holds_code(const std::string& folder, const std::vector<FolderEntry>& listing) const {
    const auto is_of_a_project = [](const FolderEntry& entry) {
      return entry.name == "BUILD.toml" || entry.name == ".git" || is_named_as_code(entry.name);
    };
    return std::ranges::any_of(listing, is_of_a_project) ||
           std::ranges::any_of(git_.tracked_in(folder), is_code_or_configuration);
  }

  /// Adds what the folder holds, unless it cannot be listed, or has many ignored files and no code.
  Entered enter(const std::string& folder, bool may_be_data = false) {
    const auto listing = unless_failed([&] { return workspace_.list(full(folder)); });
    if (!listing) {
      return Entered::No;
    }
    const size_t most_ignored = ignored_met_ + kMostIgnored;
    const auto [entries, lazy, ignored] =
        std::tuple(entries_.size(), view_.lazy.size(), view_.ignored.size());
    for (const FolderEntry& entry : *listing) {
      if (entry.name == "BUILD.toml") {
        packages_.push_back(folder);
      }
      if (!is_never_a_source(entry.name) && !is_draft(entry.name)) {
        visit(join_path(folder, entry.name), entry.type);
      }
      if (ignored_met_ > most_ignored && std::exchange(may_be_data, false) && !holds_code(folder, *listing)) {
        entries_.resize(entries);
        view_.lazy.resize(lazy);
        view_.ignored.resize(ignored);
        return Entered::FoundIgnoredData;
      }
    }
    return Entered::Yes;
  }

  /// A file that cannot be read, or keeps changing, must fail only a step that uses it.
  void digest_files(FileDigests& digests) {
    const Descriptor root = open_file(workspace_.root, O_PATH);
    parallel_for(entries_.size(), 128, [&](size_t i) {
      TreeEntry& entry = entries_[i];
      FileStatus status = entry.content.is_folder() ? FileStatus() : status_of(entry.path, root.get());
      if (status.is_file() && status.size <= kLargestCopied) {
        entry.content =
            unless_failed([&] { return digests.of(entry.path, status, root.get()); }).value_or(Content());
      }
    });
    Strings others;
    std::erase_if(entries_, [&](const TreeEntry& entry) {
      if (entry.content.kind == Content::Kind::None) {
        others.push_back(entry.path);
      }
      return entry.content.kind == Content::Kind::None;
    });
    for (const std::string& path : others) {
      add_lazy(path, Content::Kind::File, false);
    }
  }

  const Workspace& workspace_;
  const GitIgnore& git_;
  WorkspaceView view_;
  Tree entries_;
  Strings packages_;
  size_t ignored_met_ = 0;
};

}  // namespace

ReadableFiles scan_readable(const Workspace& workspace, const std::vector<SourcePattern>& patterns,
                            const GitIgnore& git, FileDigests& digests) {
  return ReadableScanner(workspace, patterns, git).run(digests);
}

}  // namespace mlbuild
