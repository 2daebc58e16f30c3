#include "import/dvc_params.h"

#include <fmt/format.h>

#include <algorithm>

namespace mlbuild::import {
namespace {

void add_names(const Yaml& map, const std::string& prefix, Strings& names) {
  for (const Yaml& entry : map.map()) {
    if (entry.is_map() && !entry.items.empty()) {
      add_names(entry, prefix + entry.key + ".", names);
    } else {
      names.push_back(prefix + entry.key);
    }
  }
}

bool covers(const std::string& key, const std::string& name) {
  return key.empty() || name == key || name.starts_with(key + ".");
}

}  // namespace

const Strings& DvcParamsConverter::names_in(const DvcPath& file) {
  const auto [entry, is_new] = names_.try_emplace(file.path);
  if (is_new) {
    add_names(project_.load(file.path, file.location), "", entry->second);
  }
  return entry->second;
}

bool DvcParamsConverter::add(const DvcParams& params, DraftTarget& target) {
  const DvcPath& file = params.file;
  const auto give_up = [&](std::string_view cause) {
    draft_.note(file.location,
                fmt::format("{} is a source as a whole, so any edit to it reruns the stage: {}",
                            quote(file.path), cause));
    return false;
  };
  if (!project_.status(file.path).is_file()) {
    return false;
  }
  const std::string extension = lowercase(file.path.substr(file.path.rfind('.') + 1));
  if (!contains(Strings{"yaml", "yml", "json", "toml"}, extension) || contains(file.path, "#")) {
    return give_up("params_from takes only .yaml, .json and .toml files, with no # in their names");
  }

  // The import reads no TOML, and takes all of such a file.
  const Strings& keys = params.keys;
  const Strings& all = extension == "toml" ? keys : names_in(file);
  Strings names;
  std::ranges::copy_if(all, std::back_inserter(names), [&](const std::string& name) {
    return std::ranges::any_of(keys, [&](const std::string& key) { return covers(key, name); });
  });
  // The keys of a TOML file are not known, so they may be those of any other file.
  if (!target.file_params.empty() && (extension == "toml" || target.file_params.contains(""))) {
    return give_up(fmt::format("it may share a key with {}", quote(target.file_params.begin()->second)));
  }
  for (const std::string& name : names) {
    if (const auto other = target.file_params.find(name); other != target.file_params.end()) {
      return give_up(fmt::format("{} has the key {} too", quote(other->second), quote(name)));
    }
  }
  for (const std::string& name : names) {
    target.file_params[name] = file.path;
    target.params.reserve(name);
  }
  for (const std::string& key : keys) {
    const std::string entry = path_value(file.path).text + (key.empty() ? "" : "#" + key);
    if (!contains(target.params_from, entry)) {
      target.params_from.push_back(entry);
    }
  }
  return true;
}

}  // namespace mlbuild::import
