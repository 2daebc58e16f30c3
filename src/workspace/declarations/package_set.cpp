#include "workspace/declarations/package_set.h"

#include <fmt/format.h>

#include "base/encoding.h"
#include "base/parallel.h"
#include "base/path.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {
namespace {

constexpr size_t kBatch = 8;
constexpr size_t kMostTargets = 1'000'000;

/// Gives nothing for a folder that the user may not read, such as another's data.
/// Of a folder that is no package, it gives only what leads to other packages or workspaces.
std::vector<FolderEntry> list_for_search(const std::string& path) {
  const Descriptor folder = try_open(path, O_RDONLY | O_DIRECTORY);
  std::vector<FolderEntry> listing =
      folder ? list_folder(folder, path, FolderOrder::Any) : std::vector<FolderEntry>();
  if (find_named(listing, "BUILD.toml") == nullptr) {
    std::erase_if(listing, [](const FolderEntry& entry) {
      return entry.type != FolderEntry::Type::Folder && entry.name != "workspace.toml";
    });
  }
  std::ranges::sort(listing, {}, &FolderEntry::name);
  return listing;
}

}  // namespace

PackageSet::PackageSet(const Workspace& workspace, std::vector<Override> overrides)
    : workspace_(workspace), overrides_(std::move(overrides)), rules_(workspace) {
  for (const Override& given : overrides_) {
    find(given.label, {});
  }
}

std::vector<std::unique_ptr<Package>> PackageSet::search(const std::string& folder,
                                                         RecordedReads& reads) const {
  const std::string store = workspace_.store_folder();
  std::vector<std::unique_ptr<Package>> found;
  for (Strings level{folder}; !level.empty();) {
    std::vector<std::vector<FolderEntry>> listings(level.size());
    parallel_for(level.size(), kBatch, [&](size_t i) {
      const std::string path = workspace_.on_disk(level[i]);
      if (path != store) {
        listings[i] = frozen_listing(workspace_, FrozenReads::Kind::Search, path,
                                     [&] { return workspace_.list(path, list_for_search); });
      }
    });
    Strings next;
    for (size_t i = 0; i < level.size(); ++i) {
      if (level[i] != module_of(level[i]) && find_named(listings[i], "workspace.toml") != nullptr) {
        continue;
      }
      for (const FolderEntry& entry : listings[i]) {
        if (entry.type == FolderEntry::Type::Folder && !entry.name.starts_with('.') &&
            entry.name != "mlbuild-out" && !(level[i].empty() && entry.name.starts_with('@'))) {
          next.push_back(join_path(level[i], entry.name));
        }
      }
      if (find_named(listings[i], "BUILD.toml") != nullptr) {
        found.push_back(std::make_unique<Package>(Package{level[i], std::move(listings[i]), {}}));
      }
    }
    level = std::move(next);
  }
  std::ranges::sort(found, {}, &Package::path);
  std::string paths;
  for (const std::unique_ptr<Package>& package : found) {
    paths += package->path + "//";
  }
  reads.push_back({RecordedRead::Kind::PackagesBelow, folder, Digest::of(paths)});
  return found;
}

Strings PackageSet::list_below(const std::string& folder) {
  Strings paths;
  for (std::unique_ptr<Package>& package : search(folder, reads_)) {
    paths.push_back(package->path);
    listed_[paths.back()] = std::move(package);
  }
  return paths;
}

std::vector<Package*> PackageSet::read_listed(const Strings& paths) {
  std::vector<Package*> unread;
  for (const std::string& path : paths) {
    if (!packages_.contains(path)) {
      unread.push_back(listed_.at(path).get());
    }
  }
  parallel_for(unread.size(), kBatch, [&](size_t i) { unread[i]->load(workspace_, rules_, overrides_); });
  expand(unread);
  std::vector<Package*> all;
  for (const std::string& path : paths) {
    packages_.insert(listed_.extract(path));
    all.push_back(packages_.at(path).get());
  }
  return all;
}

RecordedRead PackageSet::surroundings(const std::string& path) const {
  const auto listed = listed_.find(path);
  return listed != listed_.end()
             ? listed->second->surroundings(overrides_)
             : Package{path, frozen_listing(workspace_, workspace_.on_disk(path))}.surroundings(overrides_);
}

RecordedRead PackageSet::settings() const {
  Strings parts{workspace_.settings_digest.hex()};
  std::ranges::transform(workspace_.tracked(), std::back_inserter(parts), &TrackedPath::path);
  return {RecordedRead::Kind::Settings, "", Digest::of(encode(parts))};
}

RecordedReads PackageSet::reads() const {
  RecordedReads all = reads_;
  all.push_back(settings());
  for (const auto& [path, package] : packages_) {
    std::ranges::copy(package->reads, std::back_inserter(all));
  }
  return all;
}

void PackageSet::expand(const std::vector<Package*>& loaded) {
  size_t count = target_count_;
  const auto add = [&count](size_t more, const Target& target) {
    count += more;
    if (count > kMostTargets) {
      throw declaration_error(
          target.location,
          fmt::format("with {}, the packages of this request have more than {} targets, which is the limit",
                      target.label.text(), kMostTargets));
    }
  };
  std::vector<Package*> with_matrices;
  for (Package* package : loaded) {
    for (const DeclaredTarget& entry : package->targets) {
      add(1, entry.target);
    }
    for (const DeclaredMatrix& matrix : package->matrices) {
      add(matrix.size, matrix.declaration.target);
    }
    if (!package->matrices.empty()) {
      with_matrices.push_back(package);
    }
  }
  parallel_for(with_matrices.size(), kBatch,
               [&](size_t i) { with_matrices[i]->expand_matrices(workspace_); });
  target_count_ = count;
}

Package& PackageSet::require(const std::string& path, const Location& location) {
  if (const auto known = packages_.find(path); known != packages_.end()) {
    return *known->second;
  }
  if (const std::string module(module_of(path));
      !module.empty() && !workspace_.modules.contains(module.substr(1))) {
    throw declaration_error(location, "there is no module " + printable(module),
                            fmt::format("declare it in workspace.toml, as [modules.{}] with git and rev",
                                        printable(module.substr(1))));
  }
  auto package =
      std::make_unique<Package>(Package{path, frozen_listing(workspace_, workspace_.on_disk(path)), {}});
  if (find_named(package->listing, "BUILD.toml") == nullptr) {
    const Strings known =
        transformed(search("", reads_), [](const auto& other) { return "//" + other->path; });
    throw declaration_error(location,
                            fmt::format("there is no package //{}: {} does not exist", printable(path),
                                        build_file_name(workspace_, path)),
                            choice_hint("//" + path, known));
  }
  package->load(workspace_, rules_, overrides_);
  expand({package.get()});
  return *packages_.emplace(path, std::move(package)).first->second;
}

std::span<DeclaredTarget> PackageSet::find(const Label& label, const Location& location) {
  Package& package = require(label.package, location);
  const std::span<DeclaredTarget> found = package.find(label);
  if (found.empty()) {
    Strings known = transformed(package.targets, [](const DeclaredTarget& entry) {
      return std::string(entry.target.label.declared_name());
    });
    sort_unique(known);
    for (const DeclaredTarget& member : package.find({label.package, std::string(label.declared_name())})) {
      known.push_back(member.target.label.name);
    }
    throw declaration_error(location, "there is no target " + printable(label.text()),
                            choice_hint(label.name, known));
  }
  return found;
}

std::vector<DeclaredTarget*> PackageSet::match(const Pattern& pattern) {
  std::vector<DeclaredTarget*> matches;
  const auto add = [&](std::span<DeclaredTarget> entries) {
    for (DeclaredTarget& entry : entries) {
      matches.push_back(&entry);
    }
  };
  const std::string& path = pattern.label.package;
  if (pattern.scope == Pattern::Scope::Target) {
    add(find(pattern.label, {}));
  } else if (pattern.scope == Pattern::Scope::Package) {
    add(require(path, {}).targets);
  } else {
    const std::vector<Package*> packages = below(path);
    if (packages.empty() && !path.empty()) {
      require(path, {});
    }
    for (Package* package : packages) {
      add(package->targets);
    }
  }
  return matches;
}

void PackageSet::require_own_output_folder(Target& target) const {
  const std::vector<FolderEntry>& listing = at(target.label.package).listing;
  const std::string_view name = target.label.declared_name();
  const auto entry = std::ranges::lower_bound(listing, name, {}, &FolderEntry::name);
  if (entry == listing.end() || entry->name != name || entry->type == FolderEntry::Type::File) {
    return;
  }
  const std::string folder = join_path(target.label.package, name);
  if (const auto inside = search(folder, target.reads); !inside.empty()) {
    throw declaration_error(
        target.location,
        fmt::format("the outputs of {} would collide with those of the package //{} in mlbuild-out/{}",
                    target.label.text(), inside[0]->path, folder),
        "rename the target or the folder");
  }
}

}  // namespace mlbuild
