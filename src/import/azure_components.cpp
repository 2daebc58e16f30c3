#include "import/azure_components.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "action/content.h"
#include "base/path.h"

namespace mlbuild::import {

void AzureComponents::read_file(const std::string& path) {
  try {
    const Yaml node = project_.load(path);
    if (node.is_map() && node["name"].is_scalar() && !node["$schema"].text.ends_with("Job.schema.json") &&
        (node.find("command") != nullptr || node.find("jobs") != nullptr || node.find("task") != nullptr)) {
      files_[node["name"].text].push_back({path, node});
    }
  } catch (const Error& error) {
    draft_.note(error.location(), fmt::format("not searched for components: {}", error.what()));
  }
}

void AzureComponents::read_folder(const std::string& folder) {
  for (const FolderEntry& entry : list_folder(project_.on_disk(folder))) {
    const std::string path = join_path(folder, entry.name);
    if (entry.name.starts_with('.') || is_never_a_source(entry.name)) {
      continue;
    }
    if (entry.type != FolderEntry::Type::Folder) {
      if (path.ends_with(".yml") || path.ends_with(".yaml")) {
        read_file(path);
      }
    } else if (!project_.status(path + "/pyvenv.cfg").exists() &&
               !project_.status(path + "/conda-meta").exists()) {
      read_folder(path);
    }
  }
}

std::optional<AzurePart> AzureComponents::find(const Yaml& reference) {
  constexpr std::string_view kScheme = "azureml:";
  if (!reference.text.starts_with(kScheme) || is_url(reference.text)) {
    return std::nullopt;
  }
  if (!has_read_) {
    has_read_ = true;
    read_folder("");
  }
  const std::string rest = reference.text.substr(kScheme.size());
  const size_t end = std::min(rest.find_first_of(":@"), rest.size());
  const std::vector<File>& named = files_[rest.substr(0, end)];
  const auto version_of = [](const File& file) { return file.node["version"].text; };
  const auto with_version = [&](const std::string& version) {
    std::vector<File> files;
    std::ranges::copy_if(named, std::back_inserter(files),
                         [&](const File& file) { return version_of(file) == version; });
    return files;
  };

  std::string version;
  if (rest[end] == ':') {
    version = rest.substr(end + 1);
  } else {
    for (const File& file : named) {
      version = strverscmp(version_of(file).c_str(), version.c_str()) > 0 ? version_of(file) : version;
    }
  }
  // A file without a version gets one when it is registered.
  const std::vector<File> found = with_version(with_version(version).empty() ? "" : version);
  if (found.size() == 1) {
    draft_.note(reference.location,
                fmt::format("{} is taken to be {}", quote(reference.text), quote(found[0].path)));
    return AzurePart{found[0].node, std::string(parent_path(found[0].path))};
  }
  Strings others;
  for (const File& file : found.empty() ? named : found) {
    others.push_back(quote(file.path) + (found.empty() ? " has version " + printable(version_of(file)) : ""));
  }
  if (!others.empty()) {
    draft_.note(reference.location,
                fmt::format("{} matches {}: {}", quote(reference.text),
                            found.empty() ? "no file" : "several files", join(others, ", ")));
  }
  return std::nullopt;
}

}  // namespace mlbuild::import
