#include "environment/declared/local_wheels.h"

#include <algorithm>
#include <map>

#include "base/path.h"
#include "store/scan.h"

namespace mlbuild {
namespace {

/// `name==version`, from a wheel's or an archive's name; empty for any other file.
std::string pin_of_file(const std::string& file) {
  const auto pin = [](std::string_view name, std::string_view version) {
    return package_name(name) + "==" + lowercase(version);
  };
  if (const std::vector<std::string_view> parts = split(file, '-');
      file.ends_with(".whl") && parts.size() > 2) {
    return pin(parts[0], parts[1]);
  }
  for (const std::string_view ending : kSourceArchiveEndings) {
    if (file.ends_with(ending) && contains(file, "-")) {
      const std::string stem = file.substr(0, file.size() - ending.size());
      return pin(stem.substr(0, stem.rfind('-')), stem.substr(stem.rfind('-') + 1));
    }
  }
  return {};
}

std::map<std::string, Strings> files_by_pin(const Recipe& recipe) {
  std::map<std::string, Strings> files;
  for (const std::string& folder : recipe.wheel_folders()) {
    for (const FolderEntry& entry :
         status_of(folder).is_folder() ? list_folder(folder) : std::vector<FolderEntry>()) {
      files[pin_of_file(entry.name)].push_back(join_path(folder, entry.name));
    }
  }
  files.erase("");
  return files;
}

}  // namespace

Strings with_local_digests(const Strings& pins, const Recipe& recipe, FileDigests& digests) {
  std::map<std::string, Strings> files = files_by_pin(recipe);
  return transformed(pins, [&](const std::string& pin) {
    const std::string plain = without_digest(pin);
    Strings contents = transformed(files[lowercase(plain)], [&](const std::string& path) {
      return scan_source(path, digests).content.digest.hex();
    });
    sort_unique(contents);
    return contents.empty() ? plain : plain + " #" + Digest::of(join(contents, " ")).hex();
  });
}

bool has_local_sources(const Recipe& recipe) {
  return std::ranges::any_of(files_by_pin(recipe), [](const auto& files) {
    return std::ranges::any_of(files.second, [](const std::string& path) { return !path.ends_with(".whl"); });
  });
}

}  // namespace mlbuild
