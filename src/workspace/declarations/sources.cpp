#include "workspace/declarations/sources.h"

#include <fmt/format.h>

#include "action/content.h"
#include "base/path.h"
#include "workspace/glob.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {
namespace {

class Resolver {
 public:
  Resolver(Target& target, const Package& package, const Workspace& workspace)
      : target_(target), package_(package), workspace_(workspace) {}

  void run() {
    for (const SourcePattern& pattern : target_.source_patterns) {
      if (!pattern.excludes) {
        include(pattern);
      }
    }
    drop_nested();
    for (const SourcePattern& pattern : target_.read_patterns) {
      if (!pattern.excludes && !contains(pattern.path, "*")) {
        require_on_disk(pattern.path, pattern.location);
      }
    }
    for (Input& input : target_.inputs) {
      if (input.is_path()) {
        require(input.path, input.location);
        hide_whole_from_shares(input);
      }
      if (!input.at.empty()) {
        require_free_place(input);
      }
    }
  }

 private:
  std::string as_declared(const std::string& path) const {
    return quote(path.starts_with('/') ? path : relative_path(path, target_.label.package));
  }

  /// The absent tracked path that is, holds or lies below this one; null for none.
  const TrackedPath* absent_data_at(const std::string& path) const {
    const std::vector<const TrackedPath*> tracked = workspace_.tracked_at(path);
    const auto absent =
        std::ranges::find_if(tracked, [&](const TrackedPath* each) { return workspace_.is_absent(*each); });
    return absent == tracked.end() ? nullptr : *absent;
  }

  /// An absent tracked path stands for its version.
  void require(const std::string& path, const Location& location) const {
    if (absent_data_at(path) == nullptr) {
      require_on_disk(path, location);
    }
  }

  /// Globs, exclusions and `may_read` choose among the files on the disk, and would leave out the absent
  /// ones.
  void require_pulled(const std::string& path, const Location& location) const {
    if (const TrackedPath* tracked = absent_data_at(path)) {
      throw target_.error(
          location,
          fmt::format("it needs the files of {}, which is tracked and absent", quote(tracked->path)),
          "run `mlbuild data pull`; a path that is named whole in inputs needs none");
    }
  }

  void require_on_disk(const std::string& path, const Location& location) const {
    if (parent_path(path) == package_.path) {
      const auto entry = std::ranges::lower_bound(package_.listing, file_name(path), {}, &FolderEntry::name);
      if (entry != package_.listing.end() && entry->name == file_name(path) &&
          entry->type == FolderEntry::Type::File) {
        return;
      }
    }
    const std::string full = workspace_.on_disk(path);
    // Modules and the copy of another revision lie in the state folder.
    const bool is_copy = !module_of(path).empty() || !workspace_.real_root.empty();
    if (is_within(full, workspace_.output_folder()) ||
        (is_within(full, workspace_.state_folder()) && !is_copy)) {
      throw target_.error(location, as_declared(path) + " is something that mlbuild writes",
                          "name the target that makes it instead");
    }
    const FileStatus status = frozen_status(workspace_, full);
    const int code = status.exists() || status_of(full).exists() ? ENOENT : errno;
    if (status.exists() && !status.is_file() && !status.is_folder()) {
      throw target_.error(location, as_declared(path) + " is neither a file nor a folder");
    }
    if (status.exists()) {
      return;
    }
    if (link_status_of(full).is_link()) {
      throw target_.error(location, fmt::format("{} is a link to {}, which does not exist", as_declared(path),
                                                quote(read_link(full))));
    }
    if (code != ENOENT && code != ENOTDIR) {
      throw target_.error(location, system_failure("read", full, code).what());
    }
    require_pulled(path, location);
    throw target_.error(
        location, as_declared(path) + " does not exist",
        spelling_hint(file_name(path), names_of(list_folder(std::string(parent_path(full))))));
  }

  /// Else `may_read` would show all of the folder to a script that knows where it lies.
  void hide_whole_from_shares(Input& input) const {
    if (target_.each && target_.each->input == input.name && !target_.read_patterns.empty() &&
        input.at.empty() && !leaves_folder(input.path) && !is_within(target_.package(), input.path)) {
      input.at = input.path;
    }
  }

  void include(const SourcePattern& pattern) {
    if (!contains(pattern.path, "*")) {
      require(pattern.path, pattern.location);
      add(pattern.path);
      return;
    }
    for (const TrackedPath& tracked : workspace_.tracked()) {
      // A glob such as `**/*.py` passes through data without meaning it.
      if (const GlobReach reach = glob_reach(pattern.path, tracked.path);
          reach == GlobReach::Whole || is_within(pattern.path, tracked.path)) {
        require_pulled(tracked.path, pattern.location);
      }
    }
    const Strings matches = reader_.glob(pattern.path);
    if (matches.empty()) {
      throw target_.error(pattern.location,
                          fmt::format("the glob {} matches nothing", as_declared(pattern.path)));
    }
    for (const std::string& path : matches) {
      add(path);
    }
  }

  /// A folder stays whole unless an exclusion may reach into it. A file of `params_from` is excluded, as the
  /// step gets only a part of it.
  void add(const std::string& path) {
    GlobReach reach = GlobReach::None;
    for (const SourcePattern& pattern : target_.source_patterns) {
      reach = pattern.excludes ? std::max(reach, glob_reach(pattern.path, path)) : reach;
    }
    for (const std::shared_ptr<const ParamsFile>& file : target_.params_files) {
      if (is_within(file->path, path)) {
        reach = std::max(reach, file->path == path ? GlobReach::Whole : GlobReach::Below);
      }
    }
    if (reach == GlobReach::Whole) {
      return;
    }
    std::vector<FolderEntry> entries;
    if (reach == GlobReach::Below) {
      require_pulled(path, target_.location);
      entries = reader_.list(path);
    }
    if (entries.empty()) {
      target_.sources.push_back(path);
    }
    for (const FolderEntry& entry : entries) {
      if (!is_never_a_source(entry.name) && entry.type != FolderEntry::Type::Other) {
        add(join_path(path, entry.name));
      }
    }
  }

  void drop_nested() {
    Strings& sources = target_.sources;
    if (sources.size() < 2) {
      return;
    }
    sort_unique(sources);
    const Strings all = sources;
    std::erase_if(sources, [&](std::string_view path) {
      while (!path.empty()) {
        path = parent_path(path);
        if (std::ranges::binary_search(all, path)) {
          return true;
        }
      }
      return false;
    });
  }

  void require_free_place(const Input& input) const {
    const auto refuse_overlap = [&](const std::string& other, std::string_view what) {
      if (!leaves_folder(input.at) == !leaves_folder(other) &&
          (is_within(input.at, other) || is_within(other, input.at))) {
        throw target_.error(input.location,
                            fmt::format("input {} would appear at {}, which overlaps {} {}", input.name,
                                        as_declared(input.at), what, as_declared(other)));
      }
    };
    for (const std::string& source : target_.sources) {
      refuse_overlap(source, "the source");
    }
    for (const std::shared_ptr<const ParamsFile>& file : target_.params_files) {
      refuse_overlap(file->path, "the file of params");
    }
    for (const Input& other : target_.inputs) {
      if (&other != &input && !other.at.empty()) {
        refuse_overlap(other.at, "another input at");
      }
    }
  }

  Target& target_;
  const Package& package_;
  const Workspace& workspace_;
  WorkspaceReader reader_{workspace_, target_.reads};
};

}  // namespace

void resolve_sources(Target& target, const Package& package, const Workspace& workspace) {
  Resolver(target, package, workspace).run();
}

}  // namespace mlbuild
