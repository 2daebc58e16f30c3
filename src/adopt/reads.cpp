#include "adopt/findings.h"
#include "base/path.h"
#include "cache/workspace_inputs.h"

namespace mlbuild::adopt {
namespace {

/// A folder of which the command reads more lazy files than this becomes an input, which is mounted and so
/// costs nothing for each file.
constexpr size_t kMostLazyFiles = 1000;

/// The innermost folder that holds all these sorted paths.
std::string folder_around(const Strings& paths) {
  std::string_view folder = parent_path(paths.front());
  while (!is_within(paths.back(), folder)) {
    folder = parent_path(folder);
  }
  return std::string(folder);
}

}  // namespace

Reads find_reads(const DiscoveryRun& discovery, const ShownFiles& shown,
                 const std::vector<BuiltPlace>& places) {
  const std::set<std::string> written(discovery.written.begin(), discovery.written.end());
  const auto writes_in = [&](const std::string& folder) {
    const auto first = written.lower_bound(folder + "/");
    return folder.empty() ? !written.empty() : first != written.end() && is_within(*first, folder);
  };
  Reads reads;
  std::map<std::string, Strings> lazy_files;  // By the folder of the package's that holds them.
  const std::string& package = discovery.job.action.package;
  for (const Access* access : workspace_accesses(discovery.step->trace)) {
    const std::string& path = access->path;
    const bool is_listing = access->kind == Access::Kind::Listing || access->kind == Access::Kind::Tree;
    const bool is_written = written.contains(path);
    const ShownFiles::Entry entry = shown.find(path);
    // That a folder is there says nothing yet, and neither does a look at what it is about to replace.
    if (access->kind == Access::Kind::Module || !entry.exists() ||
        (entry.content.is_folder() && !is_listing) || (is_written && access->detail != kBytesUsed)) {
      continue;
    }
    const auto place =
        std::ranges::find_if(places, [&](const BuiltPlace& made) { return is_within(path, made.path); });
    if (place != places.end()) {
      if (!(is_listing && writes_in(path)) &&
          std::ranges::count(reads.made, place->path, &BuiltPlace::path) == 0) {
        reads.made.push_back(*place);
      }
      continue;
    }
    reads.leaves_package = reads.leaves_package || !is_within(path, package);
    if (!entry.content.is_folder()) {
      reads.files.push_back(path);
    }
  }
  sort_unique(reads.files);
  for (const std::string& path : reads.files) {
    if (written.contains(path)) {
      reads.changed.push_back(path);
    } else if (const std::string way = relative_path(path, package);
               discovery.job.view.lazy_top(path) != nullptr) {
      lazy_files[way.substr(0, way.find('/', way.find_first_not_of("./")))].push_back(path);
    }
  }
  for (const auto& [top, files] : lazy_files) {
    const std::string folder = folder_around(files);
    const auto is_inside = [&](const std::string& path) { return is_within(path, folder); };
    const auto is_code = [&](const std::string& path) { return is_inside(path) && path.ends_with(".py"); };
    if (files.size() > kMostLazyFiles && !is_within(package, folder) && !writes_in(folder) &&
        std::ranges::none_of(reads.files, is_code) &&
        std::ranges::none_of(places, is_inside, &BuiltPlace::path)) {
      reads.inputs.push_back(folder);
      std::erase_if(reads.files, is_inside);
    }
  }
  std::ranges::sort(reads.made, {}, &BuiltPlace::path);
  return reads;
}

}  // namespace mlbuild::adopt
