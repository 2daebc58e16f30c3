#include "environment/declared/recipe_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/embedded_file.h"
#include "base/path.h"
#include "base/saved_text.h"
#include "base/units.h"
#include "base/yaml.h"
#include "environment/declared/pixi.h"
#include "environment/declared/pyproject.h"
#include "os/fs/files.h"

namespace mlbuild {

extern const EmbeddedFiles curated_environment_files;

namespace {

using Kind = EnvironmentPart::Kind;

constexpr uint64_t kLargestFile = 16 * kMiB;
constexpr int kDeepestInclusion = 16;

/// A line of an environment's file.
struct Place {
  std::string path;  ///< From the root, or absolute.
  Location location;

  Error error(const std::string& problem, std::string hint = {}) const {
    return declaration_error(location, problem, std::move(hint));
  }

  std::string beside(const std::string& name) const { return path_from(parent_path(path), name); }
};

/// With single spaces, and without a comment.
std::string tidy_line(std::string_view line) {
  const std::string spaced = replace_all(line, "\t", " ");
  Strings words;
  for (const std::string_view word : split(spaced, ' ')) {
    if (word.starts_with('#')) {
      break;
    }
    words.emplace_back(word);
  }
  return join(words, " ");
}

bool is_local(const std::string& requirement) {
  const std::string spec = requirement.substr(0, std::min(requirement.find(';'), requirement.find(" --")));
  if (contains(spec, "://")) {
    return contains(spec, "file:");
  }
  const std::string first = spec.substr(0, spec.find_first_of(" ["));
  const auto is_archive = [&](const char* ending) { return first.ends_with(ending); };
  return contains(spec, "@") || contains(spec, "/") || contains(spec, "file:") || first.starts_with('.') ||
         first.ends_with(".whl") || std::ranges::any_of(kSourceArchiveEndings, is_archive);
}

/// Reads the files of one part.
class PartReader {
 public:
  PartReader(const PathFinder& on_disk, const std::string& top) : on_disk_(on_disk), top_(top) {}

  Recipe recipe;

  std::string shown(const std::string& path) const {
    const std::string full = on_disk_(path);
    return is_within(full, top_) ? std::string(path_below(full, top_)) : full;
  }

  std::string text_of(const std::string& path, const Location& named_at) const {
    const FileStatus status = status_of(on_disk_(path));
    if (!status.is_file() || status.size > kLargestFile) {
      throw declaration_error(
          named_at, fmt::format("the environment's file {} {}", quote(path),
                                status.exists() ? "is not a text file of up to " + size_text(kLargestFile)
                                                : "does not exist"));
    }
    return plain_text(read_file(on_disk_(path)), path);
  }

  void read_requirements(const std::string& path, const Location& named_at, bool constrains, int depth) {
    const std::string text = text_of(path, named_at) + "\n";
    Place place{path, {std::make_shared<const std::string>(shown(path)), 0, 1}};
    std::string line;
    for (size_t start = 0; start < text.size(); start = text.find('\n', start) + 1) {
      ++place.location.line;
      line += " " + tidy_line(std::string_view(text).substr(start, text.find('\n', start) - start));
      if (line.ends_with('\\')) {
        line.pop_back();
      } else {
        read_requirement(tidy_line(std::exchange(line, {})), place, constrains, depth);
      }
    }
  }

  void read_conda(const std::string& text, const std::string& path) {
    const Yaml document = parse_yaml(text, shown(path));
    if (!document.is_map() || document.find("dependencies") == nullptr) {
      throw declaration_error(document.location, "a conda file needs a list called dependencies");
    }
    if (const Yaml* pip = document.find("pip")) {
      throw pip->error("belongs among the dependencies, as `- pip:`");
    }
    for (const Yaml& channel : document["channels"].list()) {
      add_channel(channel.string(), {path, channel.location});
    }
    for (const Yaml& entry : document["dependencies"].list()) {
      read_dependency(entry, path);
    }
    for (const Yaml& variable : document["variables"].map()) {
      recipe.variables.push_back(variable.key + "=" + variable.string_or(""));
    }
  }

  void read_project(const EnvironmentPart& part, bool is_alone) {
    const ProjectFile file{on_disk_(part.text), shown(part.text)};
    if (!file.exists()) {
      throw declaration_error(part.location,
                              fmt::format("the environment's file {} does not exist", quote(part.text)));
    }
    if (part.kind == Kind::Pixi) {
      recipe = read_pixi(file);
      return;
    }
    const PythonProject project = read_pyproject(file, is_alone);
    recipe = project.recipe;
    for (const std::string& name : project.requirement_files) {
      read_requirements(Place{part.text, part.location}.beside(name), part.location, false, 0);
    }
  }

 private:
  void add_channel(const std::string& channel, const Place& place) {
    if (channel.empty() || channel.starts_with('-')) {
      throw place.error(quote(channel) + " is not a channel");
    }
    if (channel != "nodefaults") {
      recipe.channels.push_back(channel.starts_with('.') ? on_disk_(place.beside(channel)) : channel);
    }
  }

  void read_dependency(const Yaml& entry, const std::string& path) {
    if (entry.is_map() && entry.keys() == Strings{"pip"}) {
      for (const Yaml& line : entry["pip"].list()) {
        read_requirement(tidy_line(line.string()), {path, line.location}, false, 0);
      }
    } else if (entry.is_scalar() && !entry.text.empty() && !entry.text.starts_with('-')) {
      recipe.conda.push_back(tidy_line(entry.text));
    } else if (!entry.is_null()) {
      throw declaration_error(entry.location, "a dependency must be a package, or `pip:` and a list");
    }
  }

  void read_requirement(const std::string& line, const Place& place, bool constrains, int depth) {
    if (line.starts_with('-') && !line.starts_with("-e") && !line.starts_with("--editable")) {
      read_option(line, place, depth);
      return;
    }
    if (line.starts_with('-') || is_local(line)) {
      throw place.error(
          fmt::format("{} is editable or a local path, so its content cannot be pinned", quote(line)),
          "put your own code in srcs; for wheels of your own, use --find-links and their names");
    }
    if (!line.empty()) {
      (constrains ? recipe.pip_constraints : recipe.pip).push_back(line);
    }
  }

  void read_option(const std::string& line, const Place& place, int depth) {
    const size_t end = line.starts_with("--") ? std::min(line.find_first_of(" ="), line.size()) : 2;
    const std::string option = line.substr(0, end);
    const std::string value = line.substr(std::min(line.find_first_not_of(" =", end), line.size()));
    const std::string without_scheme = value.starts_with("file:") ? value.substr(value.find(':') + 1) : value;
    const bool constrains = option == "-c" || option == "--constraint";
    if (constrains || option == "-r" || option == "--requirement") {
      if (depth == kDeepestInclusion) {
        throw place.error("files of requirements include each other");
      }
      read_requirements(place.beside(without_scheme), place.location, constrains, depth + 1);
    } else if (option == "-f" || option == "--find-links") {
      recipe.pip_options.push_back("--find-links " + (contains(without_scheme, "://")
                                                          ? value
                                                          : on_disk_(place.beside(without_scheme))));
    } else {
      recipe.pip_options.push_back(line);
    }
  }

  const PathFinder& on_disk_;
  const std::string& top_;
};

std::string variable_name(std::string_view variable) {
  return std::string(variable.substr(0, variable.find('=')));
}

void override_by_name(Strings& earlier, const Strings& later,
                      std::string (*name_of)(std::string_view) = package_name) {
  std::erase_if(earlier, [&](const std::string& request) {
    return std::ranges::any_of(later,
                               [&](const std::string& other) { return name_of(other) == name_of(request); });
  });
  earlier.insert(earlier.end(), later.begin(), later.end());
  sort_unique(earlier);
}

void extend(Recipe& recipe, const Recipe& part) {
  override_by_name(recipe.conda, part.conda);
  override_by_name(recipe.pip, part.pip);
  override_by_name(recipe.pip_constraints, part.pip_constraints);
  override_by_name(recipe.variables, part.variables, variable_name);
  recipe.pip_options.insert(recipe.pip_options.end(), part.pip_options.begin(), part.pip_options.end());
  std::erase_if(recipe.channels,
                [&](const std::string& channel) { return contains(part.channels, channel); });
  recipe.channels.insert(recipe.channels.begin(), part.channels.begin(), part.channels.end());
}

}  // namespace

std::string recipe_name(const std::vector<EnvironmentPart>& parts) {
  Strings names;
  for (const EnvironmentPart& part : parts) {
    // These three could be spelled like each other, or like a file.
    const char* kind = part.kind == Kind::Image        ? "image "
                       : part.kind == Kind::Dockerfile ? "dockerfile "
                       : part.kind == Kind::Curated    ? "curated "
                                                       : "";
    const bool shares_file = part.kind == Kind::Pixi && file_name(part.text) == "pyproject.toml";
    names.push_back((shares_file ? "pixi " : kind) + part.text);
  }
  return join(names, " + ");
}

Recipe read_recipe(const std::vector<EnvironmentPart>& parts, const PathFinder& on_disk,
                   const std::string& top) {
  Recipe recipe{.name = recipe_name(parts)};
  for (const EnvironmentPart& part : parts) {
    PartReader reader(on_disk, top);
    if (part.kind == Kind::Curated) {
      const auto file = std::ranges::find(curated_environment_files, part.text + ".yml", &EmbeddedFile::name);
      reader.read_conda(std::string(file->text), part.text);
    } else if (part.kind == Kind::Conda) {
      reader.read_conda(reader.text_of(part.text, part.location), part.text);
    } else if (part.kind == Kind::Requirements) {
      reader.read_requirements(part.text, part.location, false, 0);
    } else if (part.kind == Kind::Pyproject || part.kind == Kind::Pixi) {
      reader.read_project(part, parts.size() == 1);
    } else {
      recipe.image_kind = part.kind;
      recipe.image = part.kind == Kind::Image ? part.text : on_disk(part.text);
      if (part.kind == Kind::Dockerfile && status_of(recipe.image).is_folder()) {
        recipe.image = join_path(recipe.image, "Dockerfile");
      }
      if (part.kind != Kind::Image && !status_of(recipe.image).is_file()) {
        throw declaration_error(part.location, printable(recipe.image) + " does not exist");
      }
    }
    extend(recipe, reader.recipe);
  }
  return recipe;
}

}  // namespace mlbuild
