#include "environment/declared/uv_lock.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "base/path.h"
#include "environment/declared/pip_options.h"
#include "environment/declared/version_ranges.h"

namespace mlbuild {
namespace {

using Package = const toml::table*;

/// The markers along one chain of dependencies, which must all hold.
using Chain = std::set<std::string>;

std::string field(Package package, std::string_view key) {
  return string_in((*package)[key], key);
}

/// Holds where any of the chains does.
std::string marker_of(const std::set<Chain>& chains) {
  Strings choices;
  for (const Chain& chain : chains) {
    if (chain.empty()) {
      return {};
    }
    choices.push_back("(" + join(Strings(chain.begin(), chain.end()), ") and (") + ")");
  }
  return join(choices, " or ");
}

/// For conflicting groups and extras, uv adds terms such as `extra == 'group-4-name-cpu'`, which no installer
/// knows. Gives the marker without them, or nothing if it cannot hold with those that are `chosen`. uv writes
/// each marker as `(a and b) or c`.
std::optional<std::string> without_conflicts(const std::string& marker, const std::set<std::string>& chosen) {
  if (!contains(marker, "extra ")) {
    return marker;
  }
  std::set<Chain> choices;
  const std::string lines = replace_all(replace_all(marker, " or ", "\n"), " and ", "\t");
  for (std::string_view choice : split(lines, '\n')) {
    choice = choice.starts_with('(') ? choice.substr(1, choice.size() - 2) : choice;
    Chain terms;
    bool can_hold = true;
    for (const std::string_view term : split(choice, '\t')) {
      if (const std::vector<std::string_view> parts = split(term, '\'');
          term.starts_with("extra ") && parts.size() > 1) {
        can_hold = can_hold && chosen.contains(std::string(parts[1])) == contains(parts[0], "==");
      } else {
        terms.emplace(term);
      }
    }
    if (can_hold) {
      choices.insert(terms);
    }
  }
  return choices.empty() ? std::nullopt : std::optional(marker_of(choices));
}

/// What uv's markers call a package, or one of its groups or extras.
std::string conflict_name(std::string_view kind, const std::string& package, const std::string& item = {}) {
  return fmt::format("{}-{}-{}{}{}", kind, package.size(), package, item.empty() ? "" : "-", item);
}

/// Says whether the chain holds anywhere that the known ones do not.
bool widen(std::set<Chain>& known, const Chain& chain) {
  if (std::ranges::any_of(known, [&](const Chain& other) { return std::ranges::includes(chain, other); })) {
    return false;
  }
  std::erase_if(known, [&](const Chain& other) { return std::ranges::includes(other, chain); });
  known.insert(chain);
  return true;
}

/// As pip's options. Empty unless each of its files has one.
std::string hashes_of(Package package) {
  Strings hashes;
  if (package->contains("sdist")) {
    hashes.push_back(string_in((*package)["sdist"]["hash"], "hash"));
  }
  for (const toml::node& wheel : array_in((*package)["wheels"], "wheels")) {
    hashes.push_back(string_in(TomlView(wheel)["hash"], "hash"));
  }
  const auto is_strong = [](const std::string& hash) { return hash.starts_with("sha256:"); };
  sort_unique(hashes);
  return !hashes.empty() && std::ranges::all_of(hashes, is_strong) ? " --hash=" + join(hashes, " --hash=")
                                                                   : "";
}

class UvLock {
 public:
  UvLock(const ProjectFile& file, const UvProject& project)
      : file_(file), project_(project), document_(file.read()) {
    if (document_["version"].value_or(0) != 1) {
      throw declaration_error(location_of(document_), file.shown + " is not of version 1 of uv's format");
    }
    for (const toml::node& node : array_in(document_["package"], "package")) {
      const Package package = &table_in(TomlView(node), "package");
      packages_.emplace(field(package, "name"), package);
    }
    if (const auto root = packages_.find(project_.name); root != packages_.end()) {
      root_ = TomlView(root->second);
    } else if (!project_.name.empty()) {
      throw stale("it lacks the project " + project_.name, location_of(document_));
    }
  }

  void add_to(Recipe& recipe, bool is_alone) {
    const std::vector<TomlView> lists = with_groups(root_["dependencies"], root_["dev-dependencies"]);
    chosen_.insert(conflict_name("project", project_.name));
    for (const std::string& group : project_.groups) {
      chosen_.insert(conflict_name("group", project_.name, package_name(group)));
    }
    // A dependency may choose an extra, which changes what other dependencies lead to.
    for (size_t known = 0; std::exchange(known, chosen_.size()) < chosen_.size();) {
      followed_.clear();
      needed_.clear();
      std::ranges::for_each(lists, [&](TomlView list) { follow(list); });
    }
    std::ranges::for_each(lists, [&](TomlView list) { require_still_declared(list); });
    std::ranges::for_each(project_.requirements, [&](const Requirement& one) { require_locked(one); });

    std::erase_if(needed_, [&](const auto& entry) { return is_own(entry.first); });
    // Installers want a hash for every package or for none, and then resolve nothing.
    const bool checks_hashes = is_alone && std::ranges::none_of(needed_, [](const auto& entry) {
                                 return hashes_of(entry.first).empty();
                               });
    for (const auto& [package, chains] : needed_) {
      recipe.pip.push_back(request_for(package, chains, recipe) + (checks_hashes ? hashes_of(package) : ""));
    }
    if (is_alone) {
      recipe.pip_options.emplace_back(kNoDependencies);
    }
    std::ranges::copy(wheel_folders_, std::back_inserter(recipe.pip_options));
  }

 private:
  Error stale(const std::string& problem, const Location& location) const {
    return stale_lock_error(file_, problem, location, "uv lock");
  }

  /// The list, and those of the project's groups.
  std::vector<TomlView> with_groups(TomlView list, TomlView by_group) const {
    std::vector<TomlView> lists{list};
    for (const std::string& group : project_.groups) {
      lists.push_back(by_group[package_name(group)]);
    }
    return lists;
  }

  bool is_own(Package package) const {
    const std::string name = field(package, "name");
    return name == project_.name || contains(strings_in(document_["manifest"]["members"], "members"), name) ||
           static_cast<bool>((*package)["source"]["virtual"]);
  }

  /// A dependency has a version and a source only where the lock has several packages of its name.
  Package package_for(const toml::table& edge) const {
    const auto [first, last] = packages_.equal_range(field(&edge, "name"));
    for (auto entry = first; entry != last; ++entry) {
      const Package package = entry->second;
      if ((!edge.contains("version") || field(&edge, "version") == field(package, "version")) &&
          (!edge.contains("source") ||
           table_in(edge["source"], "source") == table_in((*package)["source"], "source"))) {
        return package;
      }
    }
    throw stale("it lacks the package " + field(&edge, "name"), location_of(edge));
  }

  /// Breadth first, so that short chains come before the long ones that they make needless.
  void follow(TomlView start) {
    std::deque<std::pair<TomlView, Chain>> open{{start, {}}};
    for (; !open.empty(); open.pop_front()) {
      const auto& [list, chain] = open.front();
      if (!list || !widen(followed_[list.node()], chain)) {
        continue;
      }
      for (const toml::node& node : array_in(list, "dependencies")) {
        const toml::table& edge = table_in(TomlView(node), "a dependency");
        const std::optional<std::string> marker = without_conflicts(field(&edge, "marker"), chosen_);
        if (!marker) {
          continue;
        }
        const Package package = package_for(edge);
        if (is_own(package)) {
          chosen_.insert(conflict_name("project", field(package, "name")));
        }
        Chain longer = chain;
        longer.insert(*marker);
        longer.erase("");
        widen(needed_[package], longer);
        open.emplace_back((*package)["dependencies"], longer);
        for (const std::string& extra : strings_in(edge["extra"], "extra")) {
          chosen_.insert(conflict_name("extra", field(package, "name"), extra));
          open.emplace_back((*package)["optional-dependencies"][extra], longer);
        }
      }
    }
  }

  void require_still_declared(TomlView list) const {
    for (const toml::node& edge : array_in(list, "dependencies")) {
      const std::string name = string_in(TomlView(edge)["name"], "name");
      if (!project_.is_dynamic && name != project_.name &&
          std::ranges::find(project_.requirements, name, &Requirement::name) == project_.requirements.end()) {
        throw stale("the project no longer asks for " + name, location_of(edge));
      }
    }
  }

  /// uv records each request, also one whose marker made it lock nothing.
  bool was_asked(const Requirement& requirement) const {
    const TomlView metadata = root_["metadata"];
    const std::vector<TomlView> lists = with_groups(metadata["requires-dist"], metadata["requires-dev"]);
    return std::ranges::any_of(lists, [&](TomlView list) {
      return std::ranges::any_of(array_in(list, "requires-dist"), [&](const toml::node& node) {
        const Strings extras = strings_in(TomlView(node)["extras"], "extras");
        return string_in(TomlView(node)["name"], "name") == requirement.name &&
               std::ranges::is_permutation(extras, requirement.extras);
      });
    });
  }

  void require_locked(const Requirement& requirement) const {
    Strings versions;
    for (const auto& [package, chains] : needed_) {
      if (field(package, "name") == requirement.name) {
        versions.push_back(field(package, "version"));
      }
    }
    if (!was_asked(requirement) || (versions.empty() && requirement.marker.empty())) {
      throw stale("it lacks " + requirement.name + " as the project asks for it", requirement.location);
    }
    const auto is_outside = [&](const std::string& version) {
      return is_outside_range(version, requirement.range);
    };
    const auto overrides_it = [&](const toml::node& node) {
      return string_in(TomlView(node)["name"], "name") == requirement.name;
    };
    if (!versions.empty() && requirement.marker.empty() && std::ranges::all_of(versions, is_outside) &&
        std::ranges::none_of(array_in(document_["manifest"]["overrides"], "overrides"), overrides_it)) {
      throw stale(fmt::format("it has {} {}, and the project asks for {}", requirement.name, versions[0],
                              requirement.range),
                  requirement.location);
    }
  }

  std::string request_for(Package package, const std::set<Chain>& chains, const Recipe& recipe) {
    const toml::table& source = table_in((*package)["source"], "source");
    Requirement request{field(package, "name"), {}, "==" + field(package, "version"), "", marker_of(chains),
                        location_of(*package)};
    const std::string registry = field(&source, "registry");
    const std::string path = field(&source, "path");
    if (source.contains("git")) {
      request.url = locked_git_url("git+" + field(&source, "git"));
    } else if (source.contains("url")) {
      request.url = source_url(source);
    } else if (registry.empty() && !path.ends_with(".whl")) {
      throw local_package_error(request.name, request.location);
    } else if (!contains(registry, "://")) {
      const std::string folder = file_.place(registry.empty() ? std::string(parent_path(path)) : registry);
      if (!contains(recipe.wheel_folders(), folder)) {
        wheel_folders_.insert("--find-links " + folder);
      }
    }
    return request.text();
  }

  const ProjectFile& file_;
  const UvProject& project_;
  const toml::table document_;
  std::multimap<std::string, Package> packages_;
  TomlView root_;  ///< The project's own package, if it has one.
  std::map<const toml::node*, std::set<Chain>> followed_;
  std::map<Package, std::set<Chain>> needed_;
  std::set<std::string> wheel_folders_;
  std::set<std::string> chosen_;  ///< By `conflict_name`.
};

}  // namespace

void add_uv_lock(const ProjectFile& file, const UvProject& project, bool is_alone, Recipe& recipe) {
  UvLock(file, project).add_to(recipe, is_alone);
}

}  // namespace mlbuild
