#include "environment/recipe_files.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "base/embedded_file.h"
#include "base/path.h"
#include "base/saved_text.h"
#include "base/units.h"
#include "os/files.h"

namespace mlbuild {

extern const EmbeddedFiles curated_environment_files;

namespace {

using Kind = EnvironmentPart::Kind;

constexpr uint64_t kLargestFile = 16 * kMiB;
constexpr int kDeepestInclusion = 16;

/// A line of an environment's file.
struct Place {
  std::string path;  ///< From the root, or absolute.
  int line = 1;

  Error error(const std::string& problem, std::string hint = {}) const {
    return usage_error(fmt::format("{}:{}: {}", printable(path), line, problem), std::move(hint));
  }

  std::string beside(const std::string& name) const {
    return normal_path(name.starts_with('/') ? name : join_path(parent_path(path), name));
  }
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

/// Reads the files of one part.
class PartReader {
 public:
  PartReader(const PathFinder& on_disk, Location declared_at)
      : on_disk_(on_disk), declared_at_(std::move(declared_at)) {}

  Recipe recipe;

  std::string text_of(const std::string& path) const {
    const FileStatus status = status_of(on_disk_(path));
    if (!status.is_file() || status.size > kLargestFile) {
      throw declaration_error(
          declared_at_, fmt::format("the environment's file {} {}", quote(path),
                                    status.exists() ? "is not a text file of up to " + size_text(kLargestFile)
                                                    : "does not exist"));
    }
    return plain_text(read_file(on_disk_(path)));
  }

  void read_requirements(const std::string& path, bool constrains, int depth) {
    const std::string text = text_of(path) + "\n";
    Place place{path, 0};
    std::string line;
    for (size_t start = 0; start < text.size(); start = text.find('\n', start) + 1) {
      ++place.line;
      line += " " + tidy_line(std::string_view(text).substr(start, text.find('\n', start) - start));
      if (line.ends_with('\\')) {
        line.pop_back();
      } else {
        read_requirement(tidy_line(std::exchange(line, {})), place, constrains, depth);
      }
    }
  }

  void read_conda(const std::string& text, const std::string& path) {
    try {
      const YAML::Node document = YAML::Load(text);
      if (!document.IsMap() || !document["dependencies"].IsDefined() ||
          !document["dependencies"].IsSequence()) {
        throw Place{path}.error("a conda file needs a list called dependencies");
      }
      for (const YAML::Node& channel : document["channels"]) {
        add_channel(channel.as<std::string>(), Place{path, channel.Mark().line + 1});
      }
      for (const YAML::Node& entry : document["dependencies"]) {
        read_dependency(entry, path);
      }
      for (const auto& variable : document["variables"]) {
        recipe.variables.push_back(variable.first.as<std::string>() + "=" +
                                   variable.second.as<std::string>());
      }
    } catch (const YAML::Exception& error) {
      throw Place{path, std::max(error.mark.line, 0) + 1}.error("this is not a conda environment file: " +
                                                                error.msg);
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

  void read_dependency(const YAML::Node& entry, const std::string& path) {
    const Place place{path, entry.Mark().line + 1};
    if (entry.IsMap() && entry.size() == 1 && entry["pip"].IsDefined()) {
      for (const YAML::Node& line : entry["pip"]) {
        read_requirement(tidy_line(line.as<std::string>()), {path, line.Mark().line + 1}, false, 0);
      }
    } else if (entry.IsScalar() && !entry.Scalar().empty() && !entry.Scalar().starts_with('-')) {
      recipe.conda.push_back(tidy_line(entry.Scalar()));
    } else if (!entry.IsNull()) {
      throw place.error("a dependency must be a package, or `pip:` and a list");
    }
  }

  void read_requirement(const std::string& line, const Place& place, bool constrains, int depth) {
    if (line.starts_with('-') && !line.starts_with("-e") && !line.starts_with("--editable")) {
      read_option(line, place, depth);
      return;
    }
    const std::string first = line.substr(0, line.find(' '));
    const bool is_local = contains(line, "file:") ||
                          (!contains(first, "://") &&
                           (contains(first, "/") || first.starts_with('.') || first.ends_with(".whl")));
    if (line.starts_with('-') || is_local) {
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
    const bool constrains = option == "-c" || option == "--constraint";
    if (constrains || option == "-r" || option == "--requirement") {
      if (depth == kDeepestInclusion) {
        throw place.error("files of requirements include each other");
      }
      read_requirements(place.beside(value), constrains, depth + 1);
    } else if (option == "-f" || option == "--find-links") {
      recipe.pip_options.push_back("--find-links " +
                                   (contains(value, "://") ? value : on_disk_(place.beside(value))));
    } else {
      recipe.pip_options.push_back(line);
    }
  }

  const PathFinder& on_disk_;
  Location declared_at_;
};

void override_by_name(Strings& earlier, const Strings& later) {
  std::erase_if(earlier, [&](const std::string& request) {
    return std::ranges::any_of(
        later, [&](const std::string& other) { return package_name(other) == package_name(request); });
  });
  earlier.insert(earlier.end(), later.begin(), later.end());
  sort_unique(earlier);
}

void extend(Recipe& recipe, const Recipe& part) {
  override_by_name(recipe.conda, part.conda);
  override_by_name(recipe.pip, part.pip);
  override_by_name(recipe.pip_constraints, part.pip_constraints);
  override_by_name(recipe.variables, part.variables);
  recipe.pip_options.insert(recipe.pip_options.end(), part.pip_options.begin(), part.pip_options.end());
  std::erase_if(recipe.channels,
                [&](const std::string& channel) { return contains(part.channels, channel); });
  recipe.channels.insert(recipe.channels.begin(), part.channels.begin(), part.channels.end());
}

}  // namespace

std::string recipe_name(const std::vector<EnvironmentPart>& parts) {
  Strings names;
  std::ranges::transform(parts, std::back_inserter(names), &EnvironmentPart::text);
  return join(names, " + ");
}

Recipe read_recipe(const std::vector<EnvironmentPart>& parts, const PathFinder& on_disk) {
  Recipe recipe{.name = recipe_name(parts)};
  for (const EnvironmentPart& part : parts) {
    PartReader reader(on_disk, part.location);
    if (part.kind == Kind::Curated) {
      const auto file = std::ranges::find(curated_environment_files, part.text + ".yml", &EmbeddedFile::name);
      reader.read_conda(std::string(file->text), part.text);
    } else if (part.kind == Kind::Conda) {
      reader.read_conda(reader.text_of(part.text), part.text);
    } else if (part.kind == Kind::Requirements) {
      reader.read_requirements(part.text, false, 0);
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
