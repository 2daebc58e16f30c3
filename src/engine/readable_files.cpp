#include "engine/readable_files.h"

#include <mutex>
#include <unordered_set>

#include "base/path.h"
#include "store/scan.h"
#include "workspace/git/git.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

class Selector {
 public:
  Selector(const Workspace& workspace, const std::vector<SourcePattern>& patterns)
      : root_(workspace.root),
        store_(workspace.store_folder()),
        tracking_(join_path(workspace.top, kTrackingFolder)),
        patterns_(patterns),
        git_(workspace.root) {
    for (const SourcePattern& pattern : patterns) {
      const size_t star = pattern.path.find('*');
      const std::string fixed(star == std::string::npos ? pattern.path
                                                        : parent_path(pattern.path.substr(0, star + 1)));
      if (!pattern.excludes && !fixed.empty()) {
        named_.emplace_back(fixed, git_.ignores(fixed, status_of(join_path(root_, fixed)).is_folder()));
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
    const std::string folder = join_path(root_, path);
    return folder == store_ || folder == tracking_ || status_of(folder + "/pyvenv.cfg").exists() ||
           status_of(folder + "/conda-meta").exists();
  }

  static bool is_mlbuilds(std::string_view name) {
    return name == "BUILD.toml" || name == "workspace.toml" || name == "mlbuild.lock" ||
           name == "registry.toml";
  }

  std::string root_;
  std::string store_;
  std::string tracking_;
  const std::vector<SourcePattern>& patterns_;
  GitIgnore git_;
  std::vector<std::pair<std::string, bool>>
      named_;  ///< What each entry spells out, and whether git ignores that.
  std::mutex mutex_;
};

}  // namespace

ReadableFiles scan_readable(const Workspace& workspace, const std::vector<SourcePattern>& patterns,
                            FileDigests& digests) {
  Selector selector(workspace, patterns);
  const Scan scan = scan_part(workspace.root, std::bind_front(&Selector::wants, &selector), digests);
  std::ranges::sort(selector.ignored);
  return {scan.tree, std::move(selector.ignored), scan.content.digest};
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
