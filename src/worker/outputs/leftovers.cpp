#include "worker/outputs/leftovers.h"

#include <algorithm>
#include <set>

#include "base/path.h"
#include "store/run_folders.h"
#include "worker/outputs/client_reports.h"
#include "worker/step_spec.h"

namespace mlbuild {
namespace {

/// Whether an entry of a step's folder is mlbuild's own, or a scratch place.
bool holds_no_work(std::string_view name) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({kScratchTree, "overlays", "gpu", "hosts", "step", kParamsFile,
                                       kMetricsFile, kWarningsFile, kHypertuneFile});
  return std::ranges::count(kNames, name) > 0 || name.starts_with(kMlflowDatabase);
}

/// Gives each file a place of its own, as near as can be to where the step would have put it by hand.
class Places {
 public:
  Places(const std::string& package, const std::vector<MadeOutput>& outputs)
      : working_folder_(join_path(kWorkTree, package)) {
    for (const MadeOutput& output : outputs) {
      taken_.insert(output.path);
    }
  }

  /// `path` is from the step's folder.
  std::string take(std::string_view path) {
    const std::array<std::pair<std::string_view, std::string_view>, 7> moves{
        {{kOutputTree, ""},
         {working_folder_, ""},
         {kWorkTree, "workspace"},
         {parent_path(kWorkTree), "workspace"},
         {kInputTree, "inputs"},
         {kTmpTree, "tmp"},
         {"", ""}}};
    std::string place;
    for (const auto& [from, to] : moves) {
      if (is_within(path, from) && !is_free(place)) {
        place = join_path(to, path_below(path, from));
      }
    }
    while (!is_free(place)) {
      place.insert(0, "_");
    }
    return *taken_.insert(place).first;
  }

 private:
  bool is_free(const std::string& place) const {
    const auto below = taken_.lower_bound(place + "/");
    bool is_free = !place.empty() && (below == taken_.end() || !is_within(*below, place));
    for (std::string_view above = place; !above.empty(); above = parent_path(above)) {
      is_free = is_free && !taken_.contains(above);
    }
    return is_free;
  }

  std::string working_folder_;
  std::set<std::string, std::less<>> taken_;
};

/// `status` is that of `path`.
FileStatus with_rights(const std::string& path, const FileStatus& status) {
  const mode_t needed = status.is_folder()                            ? S_IRWXU
                        : status.is_file() && !is_placeholder(status) ? S_IRUSR
                                                                      : 0;
  if ((status.mode & needed) != needed) {
    chmod(path.c_str(), status.mode | needed);
  }
  return status;
}

bool visit_written_at(const std::string& path, const FileStatus& status, const StagedTest& is_staged,
                      const std::function<bool(const std::string&, const FileStatus&)>& visit) {
  if (!status.is_folder()) {
    return !(status.is_file() || status.is_link()) || is_staged(path, status) || visit(path, status);
  }
  // A step's paths are long, so each entry is looked up from its folder.
  const Descriptor folder = open_file(path, O_RDONLY | O_DIRECTORY);
  return std::ranges::all_of(list_folder(folder, path), [&](const FolderEntry& entry) {
    const std::string inner = join_path(path, entry.name);
    return entry.name == "__pycache__" ||
           visit_written_at(inner, with_rights(inner, link_status_of(entry.name, folder.get())), is_staged,
                            visit);
  });
}

}  // namespace

FileStatus open_up(const std::string& path) {
  return with_rights(path, link_status_of(path));
}

bool visit_written(const std::string& path, const StagedTest& is_staged,
                   const std::function<bool(const std::string&, const FileStatus&)>& visit) {
  return visit_written_at(path, open_up(path), is_staged, visit);
}

Strings written_files(const std::string& folder, const StagedFiles& staged) {
  Strings files;
  visit_written(folder, staged.test(), [&](const std::string& file, const FileStatus& /*status*/) {
    files.emplace_back(path_below(file, folder));
    return true;
  });
  return files;
}

Strings places_beside_outputs(const Strings& paths, const Action& action) {
  const auto as_made = [](const Output& output) { return MadeOutput{output.name, output.path}; };
  Places places(action.package, transformed(action.outputs, as_made));
  return transformed(paths, [&](const std::string& path) { return places.take(path); });
}

std::vector<Leftover> find_leftovers(const std::string& folder, const std::string& package,
                                     const std::vector<MadeOutput>& outputs, const StagedTest& is_staged) {
  Strings parts{std::string(kOutputTree), std::string(parent_path(kWorkTree))};
  for (const FolderEntry& entry : list_folder(folder)) {
    if (entry.name == kHomeTree && open_up(join_path(folder, kHomeTree)).is_folder()) {
      for (const FolderEntry& inner : list_folder(join_path(folder, kHomeTree))) {
        if (!inner.name.starts_with('.')) {
          parts.push_back(join_path(kHomeTree, inner.name));
        }
      }
    } else if (!holds_no_work(entry.name) && entry.name != kOutputTree &&
               entry.name != parent_path(kWorkTree)) {
      parts.push_back(entry.name);
    }
  }
  Places places(package, outputs);
  std::vector<Leftover> leftovers;
  bool holds_something = false;
  const auto take = [&](const std::string& file, const FileStatus& status) {
    const std::string_view path = path_below(file, folder);
    // The store copies an output's file that has other names, and leaves its links.
    const auto holds_it = [&](const MadeOutput& output) {
      return is_within(path_below(path, kOutputTree), output.path);
    };
    // The shell makes a command's output file before the command has done anything.
    if (!is_within(path, kOutputTree) ||
        (status.size > 0 && std::ranges::none_of(named_outputs(outputs), holds_it))) {
      leftovers.push_back({file, places.take(path)});
      holds_something = holds_something || (status.is_file() && status.size > 0);
    }
    return true;
  };
  for (const std::string& part : parts) {
    visit_written(join_path(folder, part), is_staged, take);
  }
  return holds_something ? leftovers : std::vector<Leftover>();
}

StagedTest staged_by_time(const std::string& folder) {
  // That file is written once all else is staged. In the same tick, a staged file has a time that was set.
  const int64_t start = link_status_of(join_path(folder, kParamsFile)).changed_ns;
  return [start](const std::string& /*path*/, const FileStatus& status) {
    return start == 0 || is_placeholder(status) || status.changed_ns < start ||
           (status.changed_ns == start && (status.modified_ns != start || status.size == 0));
  };
}

std::vector<Leftover> kept_leftovers(const std::string& folder, const std::string& package,
                                     const std::vector<MadeOutput>& outputs) {
  const std::string sorted = join_path(folder, kLeftovers);
  if (!link_status_of(sorted).is_folder()) {
    return find_leftovers(folder, package, outputs, staged_by_time(folder));
  }
  return transformed(written_files(sorted, {}),
                     [&](const std::string& place) { return Leftover{join_path(sorted, place), place}; });
}

}  // namespace mlbuild
