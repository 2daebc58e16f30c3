#include "environment/host/python_folder.h"

#include "base/path.h"

namespace mlbuild {
namespace {

/// What `six.py`, `six/`, `six.cpython-312.so` and `Six-1.0.dist-info` have in common.
std::string module_stem(std::string_view entry) {
  return lowercase(entry.substr(0, entry.find_first_of(".-")));
}

bool is_metadata(std::string_view entry) {
  const std::string lower = lowercase(entry);
  return entry.ends_with("-info") || lower.ends_with(".dist-info") || lower.ends_with(".egg-info");
}

/// Equal for any two names that importlib.metadata takes for the same. Python lowers the case of every
/// alphabet, so each run of letters that are not ASCII becomes `?`.
std::string normalised(std::string_view name) {
  // The Kelvin sign and the dotted capital I are the only such letters with ASCII in their lower case.
  const std::string lower = lowercase(replace_all(replace_all(name, "\u212A", "k"), "\u0130", "i\u0307"));
  std::string normal;
  for (const char letter : replace_all(lower, ".", "_")) {
    const char next = static_cast<unsigned char>(letter) < 0x80 ? letter : '?';
    if (!normal.ends_with(next) || (next != '_' && next != '?')) {
      normal += next;
    }
  }
  return normal;
}

/// The name that `ruamel.yaml-0.17.dist-info` is asked for by: `ruamel_yaml`.
std::string distribution_name(std::string_view entry) {
  entry = entry.substr(0, entry.rfind('.'));
  return normalised(entry.substr(0, entry.find('-')));
}

}  // namespace

bool is_distutils_shim(const std::string& path) {
  if (file_name(path) == "_virtualenv.pth") {
    return trim(try_read_file(path).value_or("")) == "import _virtualenv";
  }
  if (file_name(path) != "distutils-precedence.pth") {
    return false;
  }
  const std::string text = try_read_file(path).value_or("");
  return text.starts_with("import os; var = 'SETUPTOOLS_USE_DISTUTILS';") && !contains(trim(text), "\n");
}

/// sitecustomize.py applies the same rule.
bool PythonFolder::may_provide(const Entry& entry, std::string_view module) const {
  if (!entry.modules) {
    const std::string folder = join_path(path_, entry.name);
    std::string text = replace_all(try_read_file(folder + "/top_level.txt").value_or(""), " ", "\n");
    if (trim(text).empty()) {
      text = replace_all(try_read_file(folder + "/RECORD").value_or(""), "\"", "");
    }
    entry.modules.emplace();
    for (const std::string_view line : split(text, '\n')) {
      entry.modules->emplace(trim(line.substr(0, line.find_first_of("/.,"))));
    }
  }
  return entry.modules->empty() || entry.modules->contains(module);
}

PythonFolder::PythonFolder(std::string path, const std::vector<FolderEntry>& entries)
    : path_(std::move(path)) {
  for (const FolderEntry& entry : entries) {
    if (entry.name != "__pycache__") {
      const bool metadata = is_metadata(entry.name);
      entries_.push_back(
          {entry.name, module_stem(entry.name), metadata, metadata ? distribution_name(entry.name) : ""});
    }
  }
}

Strings PythonFolder::other_distributions(std::set<std::string, std::less<>> files) const {
  const auto module_of = [](const std::string& file) { return file.substr(0, file.find_first_of("/.")); };
  std::set<std::string> modules;
  std::ranges::transform(files, std::inserter(modules, modules.end()), module_of);
  std::vector<const Entry*> candidates;
  for (const Entry& entry : entries_) {
    const auto is_its_name = [&](const std::string& module) {
      return normalised(module) == entry.distribution;
    };
    if (!entry.name.ends_with(".dist-info")) {
      continue;
    }
    // One that was imported is the likeliest owner of the rest, as torch is of torchgen.
    const auto own = std::ranges::find_if(modules, is_its_name);
    candidates.insert(own != modules.end() ? candidates.begin() : candidates.end(), &entry);
    if (own != modules.end()) {
      files.erase(files.lower_bound(*own + "."),
                  files.lower_bound(*own + "0"));  // `.` and `/` come before `0`.
      modules.erase(own);
    }
  }
  Strings found;
  for (const Entry* entry : candidates) {
    const size_t before = files.size();
    if (before == 0 || std::ranges::none_of(
                           modules, [&](const std::string& module) { return may_provide(*entry, module); })) {
      continue;
    }
    const std::string record = try_read_file(join_path(path_, entry->name) + "/RECORD").value_or("");
    for (const std::string_view line : split(record, '\n')) {
      if (const auto file = files.find(line.substr(0, line.find(','))); file != files.end()) {
        files.erase(file);
      }
    }
    // Some system packages have no RECORD.
    if (files.size() < before || (record.empty() && entry->modules && !entry->modules->empty())) {
      found.push_back(entry->name);
    }
  }
  return found;
}

Strings PythonFolder::entries_for(const std::string& wanted) const {
  const std::string stem = module_stem(wanted);
  const std::string distribution = normalised(stem);
  const bool is_a_name = wanted.find_first_of("*[{") != 0;
  const auto matches = [&](const Entry& entry) {
    if (is_a_name) {
      return entry.stem == stem || (entry.is_metadata && entry.distribution == distribution);
    }
    if (wanted == "*.pth" || wanted == "*.egg-link") {
      return entry.name.ends_with(std::string_view(wanted).substr(1));
    }
    if (wanted == kPathFiles) {
      return entry.name.ends_with(".start") ||
             (entry.name.ends_with(".pth") && !is_distutils_shim(join_path(path_, entry.name)));
    }
    if (wanted.starts_with('{')) {
      return entry.is_metadata && may_provide(entry, std::string_view(wanted).substr(1, wanted.size() - 2));
    }
    if (entry.stem == stem) {
      return true;
    }
    if (entry.is_metadata && wanted.starts_with('[')) {
      return contains(try_read_file(join_path(path_, entry.name) + "/entry_points.txt").value_or(""), wanted);
    }
    return entry.is_metadata && (wanted == "*-info" || entry.distribution == distribution);
  };
  Strings names;
  for (const Entry& entry : entries_) {
    if (matches(entry)) {
      names.push_back(entry.name);
    }
  }
  return names;
}

}  // namespace mlbuild
