#include "adopt/findings.h"
#include "base/path.h"
#include "cache/workspace_inputs.h"

namespace mlbuild::adopt {
namespace {

using Origin = ShownFiles::Origin;

/// More inputs than this in one folder are declared as that folder, and so are a few that are half of it.
constexpr size_t kMostSiblings = 8;
constexpr size_t kAFew = 3;

class ReadFinder {
 public:
  ReadFinder(const DiscoveryRun& discovery, const ShownFiles& shown, const std::vector<MadePlace>& places)
      : discovery_(discovery), shown_(shown), places_(places) {}

  Reads run() {
    for (const Access* access : workspace_accesses(discovery_.step->trace)) {
      if (access->kind != Access::Kind::Module) {
        note(access->path, access->kind == Access::Kind::Listing || access->kind == Access::Kind::Tree);
      }
    }
    for (const std::string& folder : listed_) {
      take_listed(folder);
    }
    // The second pass is for files that are spread thinly over many folders.
    while (collapse_siblings(true) ||
           (inputs_.size() > kMostSiblings * kMostSiblings && collapse_siblings(false))) {
    }
    sort_unique(reads_.files);
    sort_unique(reads_.globs);
    reads_.inputs.assign(inputs_.begin(), inputs_.end());
    std::ranges::sort(reads_.made, {}, &MadePlace::path);
    return std::move(reads_);
  }

 private:
  bool writes_in(const std::string& folder) const {
    const auto first = written_.lower_bound(folder + "/");
    return folder.empty() ? !written_.empty() : first != written_.end() && is_within(*first, folder);
  }

  void note(const std::string& path, bool is_listing) {
    const ShownFiles::Entry entry = shown_.find(path);
    // That a folder is there says nothing yet, and neither does a look at what it is about to replace.
    if (!entry.exists() || (entry.content.is_folder() && !is_listing) || written_.contains(path)) {
      return;
    }
    const auto place =
        std::ranges::find_if(places_, [&](const MadePlace& made) { return is_within(path, made.path); });
    if (place != places_.end()) {
      if (!(is_listing && writes_in(path)) &&
          std::ranges::count(reads_.made, place->path, &MadePlace::path) == 0) {
        reads_.made.push_back(*place);
      }
    } else if (is_listing) {
      listed_.insert(path);
    } else if (entry.origin == Origin::Ignored) {
      inputs_.insert(path);
    } else {
      reads_.files.push_back(path);
    }
    if (entry.origin == Origin::Workspace && !is_within(path, discovery_.job.action.package)) {
      reads_.leaves_package = true;
    }
  }

  /// An input cannot hold the working folder or another input, and had better not hold code or an output.
  bool may_be_input(const std::string& folder) const {
    const auto is_code = [&](const std::string& file) {
      return is_within(file, folder) && file.ends_with(".py");
    };
    return !is_within(discovery_.job.action.package, folder) && !writes_in(folder) &&
           std::ranges::none_of(reads_.files, is_code) &&
           std::ranges::none_of(places_, [&](const MadePlace& made) { return is_within(made.path, folder); });
  }

  bool is_covered(std::string_view path) const {
    while (!path.empty() && !inputs_.contains(std::string(path))) {
      path = parent_path(path);
    }
    return !path.empty();
  }

  void take_whole(const std::string& folder) {
    inputs_.erase(inputs_.lower_bound(folder + "/"),
                  inputs_.lower_bound(folder + static_cast<char>('/' + 1)));
    std::erase_if(reads_.files, [&](const std::string& file) { return is_within(file, folder); });
    inputs_.insert(folder);
  }

  /// A file that is added to the folder later must reach the step.
  void take_listed(const std::string& folder) {
    if (is_covered(folder)) {
      return;
    }
    const auto is_ignored = [&](const std::string& name) {
      return shown_.find(join_path(folder, name)).origin == Origin::Ignored;
    };
    const Strings names = shown_.names_in(folder);
    if (may_be_input(folder) &&
        (shown_.find(folder).origin == Origin::Ignored || std::ranges::any_of(names, is_ignored))) {
      take_whole(folder);
      return;
    }
    for (const std::string& name : names) {
      if (const size_t dot = name.rfind('.'); dot != std::string::npos && dot > 0 &&
                                              shown_.find(join_path(folder, name)).content.is_file() &&
                                              inputs_.erase(join_path(folder, name)) > 0) {
        reads_.globs.push_back(join_path(folder, "*" + name.substr(dot)));
        reads_.files.push_back(join_path(folder, name));
      }
    }
  }

  bool collapse_siblings(bool only_many) {
    std::map<std::string, size_t> counts;
    for (const std::string& path : inputs_) {
      ++counts[std::string(parent_path(path))];
    }
    bool collapsed = false;
    for (const auto& [folder, count] : counts) {
      const bool are_enough = !only_many || count > kMostSiblings ||
                              (count >= kAFew && 2 * count >= shown_.names_in(folder).size());
      if (are_enough && !is_covered(folder) && may_be_input(folder)) {
        take_whole(folder);
        collapsed = true;
      }
    }
    return collapsed;
  }

  const DiscoveryRun& discovery_;
  const ShownFiles& shown_;
  const std::vector<MadePlace>& places_;
  std::set<std::string> written_{discovery_.written.begin(), discovery_.written.end()};
  std::set<std::string> listed_;
  std::set<std::string> inputs_;
  Reads reads_;
};

}  // namespace

Reads find_reads(const DiscoveryRun& discovery, const ShownFiles& shown,
                 const std::vector<MadePlace>& places) {
  return ReadFinder(discovery, shown, places).run();
}

}  // namespace mlbuild::adopt
