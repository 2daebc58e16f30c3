#include <cctype>

#include "adopt/findings.h"
#include "base/path.h"
#include "workspace/glob.h"

namespace mlbuild::adopt {
namespace {

/// More outputs than this in one folder are declared as that folder.
constexpr size_t kMostSiblings = 8;

bool is_digit(char letter) {
  return std::isdigit(static_cast<unsigned char>(letter)) != 0;
}

/// With `*` for all from its first digit to its last.
std::string glob_for(const std::string& path) {
  const std::string name(file_name(path));
  return join_path(parent_path(path), name.substr(0, name.find_first_of("0123456789")) + "*" +
                                          name.substr(name.find_last_of("0123456789") + 1));
}

class WriteFinder {
 public:
  WriteFinder(const DiscoveryRun& discovery, const ShownFiles& shown, const Reads& reads)
      : discovery_(discovery), shown_(shown), reads_(reads) {}

  Writes run() {
    for (const std::string& file : discovery_.written) {
      if (!is_clutter(file)) {
        add_topmost_new(file);
      }
    }
    const std::map<std::string, bool> found = places_;
    while (climb()) {
    }
    Writes writes;
    for (const auto& [path, is_folder] : places_) {
      writes.places.push_back({is_passing_name(file_name(path)) ? only_glob_for(path) : path, is_folder});
    }
    for (const auto& [path, is_folder] : found) {
      if (!places_.contains(path)) {
        writes.folders_to_make.emplace_back(parent_path(path));
      }
    }
    sort_unique(writes.folders_to_make);
    return writes;
  }

 private:
  void add_topmost_new(const std::string& file) {
    std::string top = file;
    while (!shown_.find(std::string(parent_path(top))).exists()) {
      top = std::string(parent_path(top));
    }
    places_[top] = top != file;
  }

  /// An output hides what the workspace has at its place.
  bool may_be_output(const std::string& folder) const {
    const auto holds = [&](const std::string& path) { return is_within(path, folder); };
    const auto meets = [&](const MadePlace& made) {
      return holds(made.path) || is_within(folder, made.path);
    };
    const auto is_code = [](const TreeEntry& entry) { return entry.path.ends_with(".py"); };
    return !is_within(discovery_.job.action.package, folder) && std::ranges::none_of(reads_.files, holds) &&
           std::ranges::none_of(reads_.inputs, holds) && std::ranges::none_of(reads_.made, meets) &&
           std::ranges::none_of(entries_below(*discovery_.job.action.readable, folder), is_code);
  }

  bool climb() {
    std::map<std::string, size_t> weights;
    for (const auto& [path, is_folder] : places_) {
      weights[std::string(parent_path(path))] += is_passing_name(file_name(path)) ? kMostSiblings + 1 : 1;
    }
    for (const auto& [folder, weight] : weights) {
      if (weight > kMostSiblings && may_be_output(folder)) {
        std::erase_if(places_, [&](const auto& place) { return is_within(place.first, folder); });
        places_[folder] = true;
        return true;
      }
    }
    return false;
  }

  /// The path itself if a glob would match another output too.
  std::string only_glob_for(const std::string& path) const {
    const std::string glob = glob_for(path);
    const auto matches = [&](const auto& place) { return glob_reach(glob, place.first) == GlobReach::Whole; };
    return std::ranges::count_if(places_, matches) == 1 ? glob : path;
  }

  const DiscoveryRun& discovery_;
  const ShownFiles& shown_;
  const Reads& reads_;
  std::map<std::string, bool> places_;  ///< With whether each is a folder.
};

}  // namespace

bool is_passing_name(std::string_view name) {
  constexpr int kDigitsOfADate = 6;
  const auto is_numbered = [&](std::string_view stem) {
    return name.starts_with(stem) && name.size() > stem.size() && is_digit(name[stem.size()]);
  };
  return std::ranges::count_if(name, is_digit) >= kDigitsOfADate || is_numbered("version_") ||
         is_numbered("checkpoint-");
}

Writes find_writes(const DiscoveryRun& discovery, const ShownFiles& shown, const Reads& reads) {
  return WriteFinder(discovery, shown, reads).run();
}

}  // namespace mlbuild::adopt
