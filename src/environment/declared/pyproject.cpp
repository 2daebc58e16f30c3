#include "environment/declared/pyproject.h"

#include <fmt/format.h>

#include <algorithm>

#include "environment/declared/pip_options.h"
#include "environment/declared/uv_lock.h"

namespace mlbuild {
namespace {

std::string own_name(const toml::table& document) {
  return package_name(string_in(document["project"]["name"], "project.name"));
}

std::string both(const std::string& one, const std::string& other) {
  return one.empty() || other.empty() ? one + other : fmt::format("({}) and ({})", one, other);
}

/// Names of packages, extras and groups are compared in one spelling.
TomlView entry_named(const toml::table& table, const std::string& name) {
  for (const auto& [key, node] : table) {
    if (package_name(key.str()) == package_name(name)) {
      return TomlView(node);
    }
  }
  return {};
}

class Collector {
 public:
  explicit Collector(const toml::table& document) : document_(document) {}

  std::vector<Requirement> requirements;

  void add_list(TomlView list, const std::string& marker) {
    if (std::ranges::find(open_, list.node()) != open_.end()) {
      return;
    }
    open_.push_back(list.node());
    for (const toml::node& item : array_in(list, "dependencies")) {
      if (const TomlView group = TomlView(item)["include-group"]) {
        add_named(document_["dependency-groups"], string_in(group, "include-group"), marker,
                  location_of(item));
      } else {
        add(Requirement::parse(item), marker);
      }
    }
    open_.pop_back();
  }

 private:
  void add(Requirement requirement, const std::string& marker) {
    requirement.marker = both(marker, requirement.marker);
    if (requirement.name != own_name(document_)) {
      requirements.push_back(std::move(requirement));
      return;
    }
    for (const std::string& extra : requirement.extras) {
      add_named(document_["project"]["optional-dependencies"], extra, requirement.marker,
                requirement.location);
    }
  }

  void add_named(TomlView lists, const std::string& name, const std::string& marker,
                 const Location& location) {
    const TomlView list = entry_named(table_in(lists, "groups and extras"), name);
    if (!list) {
      throw declaration_error(location, "the project has no group or extra called " + quote(name));
    }
    add_list(list, marker);
  }

  const toml::table& document_;
  std::vector<const toml::node*> open_;  ///< Lists may include each other.
};

Strings default_groups(const toml::table& document) {
  const TomlView chosen = document["tool"]["uv"]["default-groups"];
  if (chosen.value_or(std::string()) != "all") {
    return chosen ? strings_in(chosen, "default-groups") : Strings{"dev"};
  }
  Strings groups{"dev"};
  for (const auto& [name, list] : table_in(document["dependency-groups"], "dependency-groups")) {
    groups.emplace_back(name.str());
  }
  return groups;
}

Strings index_options(const toml::table& settings, const ProjectFile& file) {
  Strings options;
  const auto add = [&](std::string_view option, const std::string& address) {
    const std::string place = file.place(address);
    const bool needs_scheme = option != "--find-links" && place.starts_with('/');
    options.push_back(fmt::format("{} {}{}", option, needs_scheme ? "file://" : "", place));
  };
  if (settings["no-index"].value_or(false)) {
    options.emplace_back("--no-index");
  }
  if (settings.contains("index-url")) {
    add("--index-url", string_in(settings["index-url"], "index-url"));
  }
  for (const std::string key : {"extra-index-url", "find-links"}) {
    for (const std::string& address : strings_in(settings[key], key)) {
      add("--" + key, address);
    }
  }
  for (const toml::node& node : array_in(settings["index"], "index")) {
    const TomlView index(node);
    if (!index["url"]) {
      throw declaration_error(location_of(node), "an index needs a url");
    }
    const bool is_flat = index["format"].value_or(std::string()) == "flat";
    const bool is_default = index["default"].value_or(false);
    if (is_flat && is_default) {
      options.emplace_back("--no-index");
    }
    const char* option = is_default ? "--index-url" : "--extra-index-url";
    add(is_flat ? "--find-links" : option, string_in(index["url"], "url"));
  }
  return options;
}

/// Adds it as `tool.uv.sources` has it: one source, or several under markers.
void add_from_sources(const Requirement& requirement, TomlView sources, const ProjectFile& file,
                      Recipe& recipe) {
  Strings conditions;
  const auto add = [&](const toml::node& node) {
    const toml::table& source = table_in(TomlView(node), "a source");
    const std::string marker = string_in(source["marker"], "marker");
    if (const std::string path = string_in(source["path"], "path"); path.ends_with(".whl")) {
      throw declaration_error(location_of(node), "a wheel that is named by its path needs a uv.lock",
                              "run `uv lock`, or name its folder in find-links");
    }
    if (source.contains("path") || source.contains("workspace")) {
      throw local_package_error(requirement.name, location_of(node));
    }
    if (const std::string url = source_url(source); !url.empty()) {
      Requirement direct = requirement;
      direct.url = file.place(url);
      direct.marker = both(requirement.marker, marker);
      recipe.pip.push_back(direct.text());
      conditions.push_back(marker);
    }
  };
  if (sources.is_array()) {
    std::ranges::for_each(*sources.as_array(), add);
  } else if (sources) {
    add(*sources.node());
  }
  if (!contains(conditions, "")) {
    recipe.pip.push_back(requirement.text());
  }
}

Strings dynamic_files(const toml::table& document) {
  const TomlView dynamic = document["project"]["dynamic"];
  if (!contains(strings_in(dynamic, "dynamic"), "dependencies")) {
    return {};
  }
  const TomlView files = document["tool"]["setuptools"]["dynamic"]["dependencies"]["file"];
  if (!files) {
    throw declaration_error(location_of(*dynamic.node()),
                            "the dependencies are dynamic, so only a build of the project could tell them",
                            "run `uv lock`, or declare the environment with `requirements`");
  }
  return files.is_string() ? Strings{string_in(files, "file")} : strings_in(files, "file");
}

}  // namespace

std::vector<Requirement> project_requirements(const toml::table& document, const Strings& groups) {
  Collector collector(document);
  collector.add_list(document["project"]["dependencies"], "");
  for (const std::string& group : groups) {
    collector.add_list(entry_named(table_in(document["dependency-groups"], "dependency-groups"), group), "");
  }
  if (contains(groups, "dev")) {
    collector.add_list(document["tool"]["uv"]["dev-dependencies"], "");
  }
  return collector.requirements;
}

PythonProject read_pyproject(const ProjectFile& file, bool is_alone) {
  const toml::table document = file.read();
  const bool has_poetry_list =
      document["tool"]["poetry"]["dependencies"] && !document["project"]["dependencies"];
  if (has_poetry_list || (!document.contains("project") && !document.contains("dependency-groups"))) {
    throw declaration_error(
        location_of(document), file.shown + " has no dependencies in a [project] table",
        "declare the environment with `requirements`; `poetry export` writes such a file");
  }
  const toml::table& uv = table_in(document["tool"]["uv"], "tool.uv");
  const Strings groups = default_groups(document);
  const std::vector<Requirement> requirements = project_requirements(document, groups);
  PythonProject project;
  Recipe& recipe = project.recipe;
  const ProjectFile settings = file.beside("uv.toml");
  recipe.pip_options = settings.exists() ? index_options(settings.read(), file) : index_options(uv, file);
  if (const std::string range = string_in(document["project"]["requires-python"], "requires-python");
      !range.empty()) {
    recipe.pip_options.push_back(fmt::format("{} {}", kRequiresPython, replace_all(range, " ", "")));
  }

  if (const ProjectFile lock = file.beside("uv.lock"); lock.exists()) {
    const bool is_dynamic = contains(strings_in(document["project"]["dynamic"], "dynamic"), "dependencies");
    add_uv_lock(lock, {own_name(document), groups, requirements, is_dynamic}, is_alone, recipe);
    return project;
  }
  if (const toml::node* overrides = uv.get("override-dependencies")) {
    throw declaration_error(location_of(*overrides), "override-dependencies needs a uv.lock",
                            "run `uv lock`");
  }
  project.requirement_files = dynamic_files(document);
  for (const Requirement& requirement : requirements) {
    add_from_sources(requirement, entry_named(table_in(uv["sources"], "sources"), requirement.name), file,
                     recipe);
  }
  for (const toml::node& constraint : array_in(uv["constraint-dependencies"], "constraint-dependencies")) {
    recipe.pip_constraints.push_back(Requirement::parse(constraint).text());
  }
  return project;
}

}  // namespace mlbuild
