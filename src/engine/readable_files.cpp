#include "engine/readable_files.h"

#include <mutex>
#include <unordered_set>

#include "base/path.h"
#include "store/scan.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

/// The file or folder that an entry spells out, before any wildcard.
std::string fixed_part(const SourcePattern& pattern) {
  const size_t star = pattern.path.find('*');
  return std::string(star == std::string::npos ? pattern.path
                                               : parent_path(pattern.path.substr(0, star + 1)));
}

class Selector {
 public:
  Selector(const Workspace& workspace, const std::vector<SourcePattern>& patterns, const GitIgnore& git)
      : workspace_(workspace), patterns_(patterns), git_(git) {
    for (const SourcePattern& pattern : patterns) {
      const std::string fixed = fixed_part(pattern);
      if (!pattern.excludes && !fixed.empty()) {
        named_.emplace_back(fixed,
                            git_.ignores(fixed, status_of(join_path(workspace_.root, fixed)).is_folder()));
      }
    }
  }

  Strings ignored;

  bool wants(const std::string& path, bool is_folder) {
    GlobReach reach = GlobReach::None;
    for (const SourcePattern& pattern : patterns_) {
      const GlobReach one = pattern.path.empty() ? GlobReach::Whole : glob_reach(pattern.path, path);
      if (pattern.excludes && one == GlobReach::Whole) {
        return false;
      }
      reach = pattern.excludes ? reach : std::max(reach, one);
    }
    if (reach < (is_folder ? GlobReach::Below : GlobReach::Whole)) {
      return false;
    }
    if (is_named(path, is_folder)) {
      return true;
    }
    if (is_folder ? is_installation(path) : is_mlbuilds(file_name(path))) {
      return false;
    }
    if (!git_.ignores(path, is_folder)) {
      return true;
    }
    const std::lock_guard lock(mutex_);
    ignored.push_back(path);
    return false;
  }

 private:
  /// An entry leads through it, names an ignored folder that holds it, or spells a part of its name, as
  /// `*.csv` does.
  bool is_named(const std::string& path, bool is_folder) const {
    const auto leads_to_it = [&](const std::pair<std::string, bool>& entry) {
      return is_within(entry.first, path) || (entry.second && is_within(path, entry.first));
    };
    const auto spells_it = [&](const SourcePattern& pattern) {
      const std::string_view last = file_name(pattern.path);
      return last.find_first_not_of('*') != std::string_view::npos && name_matches(last, file_name(path)) &&
             glob_reach(pattern.path, path) == GlobReach::Whole;
    };
    return std::ranges::any_of(named_, leads_to_it) ||
           (!is_folder && std::ranges::any_of(patterns_, spells_it));
  }

  bool is_installation(const std::string& path) const {
    const std::string folder = join_path(workspace_.root, path);
    return folder == store_ || folder == tracking_ || status_of(folder + "/pyvenv.cfg").exists() ||
           status_of(folder + "/conda-meta").exists();
  }

  static bool is_mlbuilds(std::string_view name) {
    return name == "BUILD.toml" || name == "workspace.toml" || name == "mlbuild.lock" ||
           name == "registry.toml";
  }

  const Workspace& workspace_;
  std::string store_ = workspace_.store_folder();
  std::string tracking_ = join_path(workspace_.top, kTrackingFolder);
  const std::vector<SourcePattern>& patterns_;
  const GitIgnore& git_;
  std::vector<std::pair<std::string, bool>>
      named_;  ///< What each entry spells out, and whether git ignores that.
  std::mutex mutex_;
};

}  // namespace

ReadableFiles scan_readable(const Workspace& workspace, const std::vector<SourcePattern>& patterns,
                            const GitIgnore& git, FileDigests& digests) {
  Selector selector(workspace, patterns, git);
  // Scans start at what the entries name. From the root, each package would list all the others.
  Strings starts;
  for (const SourcePattern& pattern : patterns) {
    const std::string start = fixed_part(pattern);
    const auto covers_it = [&](const std::string& other) { return is_within(start, other); };
    if (!pattern.excludes && !leaves_folder(start) && std::ranges::none_of(starts, covers_it) &&
        std::ranges::none_of(split(start, '/'), is_never_a_source)) {
      std::erase_if(starts, [&](const std::string& other) { return is_within(other, start); });
      starts.push_back(start);
    }
  }
  std::shared_ptr<const Tree> whole;
  Tree entries;
  for (const std::string& start : starts) {
    const std::string path = join_path(workspace.root, start);
    const auto wants = [&](const std::string& below, bool is_folder) {
      return selector.wants(join_path(start, below), is_folder);
    };
    if (const FileStatus status = status_of(path); start.empty()) {
      whole = scan_part(workspace.root, wants, digests).tree;
    } else if (status.is_file() && selector.wants(start, false)) {
      entries.push_back({start, scan_source(path, digests).content});
    } else if (status.is_folder() && selector.wants(start, true)) {
      const Scan scan = scan_part(path, wants, digests);
      for (const TreeEntry& entry : *scan.tree) {
        entries.emplace_back(entry).path = join_path(start, entry.path);
      }
    }
  }
  std::ranges::sort(selector.ignored);
  return {whole ? whole : std::make_shared<const Tree>(assemble_tree(std::move(entries)).tree),
          std::move(selector.ignored)};
}

Tree without_paths(const Tree& tree, const Strings& paths) {
  const std::unordered_set<std::string_view> hidden(paths.begin(), paths.end());
  Tree kept;
  kept.reserve(tree.size());
  const auto drop_empty_folders_before = [&](std::string_view path) {
    while (!kept.empty() && kept.back().content.is_folder() && !is_within(path, kept.back().path)) {
      kept.pop_back();
    }
  };
  std::optional<std::string_view> skipped = hidden.contains("") ? std::optional("") : std::nullopt;
  for (const TreeEntry& entry : tree) {
    if (hidden.contains(entry.path) && !(skipped && is_within(entry.path, *skipped))) {
      skipped = entry.path;
    }
    if (!skipped || !is_within(entry.path, *skipped)) {
      drop_empty_folders_before(entry.path);
      kept.push_back(entry);
    }
  }
  drop_empty_folders_before("");
  return kept;
}

}  // namespace mlbuild
