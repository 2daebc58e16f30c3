#include <cctype>

#include "adopt/findings.h"
#include "base/path.h"
#include "workspace/glob.h"

namespace mlbuild::adopt {
namespace {

using Places = std::map<std::string, bool>;  ///< With whether each is a folder.

/// More outputs than this in one folder are declared as that folder.
constexpr size_t kMostSiblings = 8;

bool is_digit(char letter) {
  return std::isdigit(static_cast<unsigned char>(letter)) != 0;
}

/// With `*` for all from its first digit to its last; the path itself if that would match another output too.
std::string glob_for(const std::string& path, const Places& places) {
  const std::string name(file_name(path));
  const std::string glob =
      join_path(parent_path(path), name.substr(0, name.find_first_of("0123456789")) + "*" +
                                       name.substr(name.find_last_of("0123456789") + 1));
  const auto matches = [&](const auto& place) { return glob_reach(glob, place.first) == GlobReach::Whole; };
  return std::ranges::count_if(places, matches) == 1 ? glob : path;
}

/// The topmost new file or folder on the way to each written file.
Places new_places(const Strings& written, const ShownFiles& shown, const Reads& reads) {
  Places places;
  for (const std::string& file : written) {
    // As an output, a file that it changes in place would be hidden from it.
    if (!is_clutter(file) && !contains(reads.changed, file)) {
      std::string top = file;
      while (!shown.find(std::string(parent_path(top))).exists()) {
        top = std::string(parent_path(top));
      }
      places[top] = top != file;
    }
  }
  return places;
}

/// An output hides what the workspace has at its place.
bool may_be_output(const std::string& folder, const Action& action, const Reads& reads) {
  const auto holds = [&](const std::string& path) { return is_within(path, folder); };
  const auto meets = [&](const BuiltPlace& made) { return holds(made.path) || is_within(folder, made.path); };
  const auto is_code = [](const TreeEntry& entry) { return entry.path.ends_with(".py"); };
  return !is_within(action.package, folder) && std::ranges::none_of(reads.files, holds) &&
         std::ranges::none_of(reads.inputs, holds) && std::ranges::none_of(reads.made, meets) &&
         std::ranges::none_of(entries_below(*action.readable, folder), is_code);
}

bool climb(Places& places, const Action& action, const Reads& reads) {
  std::map<std::string, size_t> weights;
  for (const auto& [path, is_folder] : places) {
    weights[std::string(parent_path(path))] += is_passing_name(file_name(path)) ? kMostSiblings + 1 : 1;
  }
  for (const auto& [folder, weight] : weights) {
    if (weight > kMostSiblings && may_be_output(folder, action, reads)) {
      std::erase_if(places, [&](const auto& place) { return is_within(place.first, folder); });
      places[folder] = true;
      return true;
    }
  }
  return false;
}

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
  const Places found = new_places(discovery.written, shown, reads);
  Places places = found;
  while (climb(places, discovery.job.action, reads)) {
  }
  Writes writes;
  for (const auto& [path, is_folder] : places) {
    writes.places.push_back({is_passing_name(file_name(path)) ? glob_for(path, places) : path, is_folder});
  }
  for (const auto& [path, is_folder] : found) {
    if (!places.contains(path)) {
      writes.folders_to_make.emplace_back(parent_path(path));
    }
  }
  sort_unique(writes.folders_to_make);
  return writes;
}

}  // namespace mlbuild::adopt
