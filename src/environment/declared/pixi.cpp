#include "environment/declared/pixi.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <map>

#include "base/path.h"
#include "base/yaml.h"
#include "environment/declared/pyproject.h"
#include "environment/declared/version_ranges.h"
#include "os/fs/files.h"
#include "os/net/http.h"

namespace mlbuild {
namespace {

std::string this_platform() {
  utsname names{};
  uname(&names);
  const std::string machine = names.machine;
  return "linux-" + (machine == "x86_64" ? "64" : machine);
}

struct CondaRequest {
  std::string range;
  std::string build;
  std::string channel;
  Location location;
};

class PixiReader {
 public:
  explicit PixiReader(const ProjectFile& file) : file_(file), document_(file.read()) {}

  Recipe read() {
    const bool is_pyproject = file_name(file_.path) == "pyproject.toml";
    const TomlView top = is_pyproject ? document_["tool"]["pixi"] : TomlView(document_);
    const TomlView workspace = top["workspace"] ? top["workspace"] : top["project"];
    if (!workspace["channels"]) {
      throw declaration_error(location_of(document_), file_.shown + " has no pixi workspace with channels");
    }
    if (is_pyproject) {
      python_ = project_requirements(document_, {});
      const std::string range = string_in(document_["project"]["requires-python"], "requires-python");
      conda_["python"] = {replace_all(range, " ", ""), "", "", location_of(document_)};
    }
    const TomlView environment = top["environments"]["default"];
    const TomlView features = environment.is_table() ? environment["features"] : environment;
    if (!environment["no-default-feature"].value_or(false)) {
      add_feature(top);
    }
    for (const std::string& name : strings_in(features, "features")) {
      if (!top["feature"][name]) {
        throw declaration_error(location_of(*features.node()), "there is no feature called " + quote(name));
      }
      add_channels(top["feature"][name]);
      add_feature(top["feature"][name]);
    }
    add_channels(workspace);
    add_indexes(workspace["pypi-options"]);
    if (const ProjectFile lock = file_.beside("pixi.lock"); lock.exists()) {
      add_locked(lock);
    } else {
      add_declared();
    }
    for (const auto& [name, value] : variables_) {
      recipe_.variables.push_back(fmt::format("{}={}", name, value));
    }
    return recipe_;
  }

 private:
  std::string channel_at(const std::string& text) const {
    return text.starts_with('.') || text.starts_with("file:") ? file_.place(text) : text;
  }

  void add_channels(TomlView table) {
    for (const toml::node& node : array_in(table["channels"], "channels")) {
      const TomlView entry(node);
      const std::string channel = string_in(entry.is_table() ? entry["channel"] : entry, "a channel");
      if (channel.empty() || channel.starts_with('-')) {
        throw declaration_error(location_of(node), quote(channel) + " is not a channel");
      }
      recipe_.channels.push_back(channel_at(channel));
    }
  }

  void add_indexes(TomlView options) {
    if (options["index-url"]) {
      recipe_.pip_options.push_back("--index-url " + string_in(options["index-url"], "index-url"));
    }
    for (const std::string& url : strings_in(options["extra-index-urls"], "extra-index-urls")) {
      recipe_.pip_options.push_back("--extra-index-url " + url);
    }
    for (const toml::node& node : array_in(options["find-links"], "find-links")) {
      const TomlView link(node);
      const std::string place = string_in(link["path"] ? link["path"] : link["url"], "find-links");
      recipe_.pip_options.push_back("--find-links " + file_.place(place));
    }
  }

  void add_feature(TomlView feature) {
    add_indexes(feature["pypi-options"]);
    const TomlView targets = feature["target"];
    for (const TomlView table : {feature, targets["unix"], targets["linux"], targets[this_platform()]}) {
      for (const auto& [name, node] : table_in(table["dependencies"], "dependencies")) {
        add_conda(lowercase(name.str()), TomlView(node));
      }
      for (const auto& [name, node] : table_in(table["pypi-dependencies"], "pypi-dependencies")) {
        add_python(package_name(name.str()), TomlView(node));
      }
      for (const auto& [name, node] : table_in(table["activation"]["env"], "activation.env")) {
        const std::string value = string_in(TomlView(node), "activation.env");
        if (contains(value, "$")) {
          throw declaration_error(location_of(node),
                                  "a value of activation.env cannot refer to another variable",
                                  "write the value out, or export it in the target's command");
        }
        variables_[std::string(name.str())] = value;
      }
      if (const TomlView scripts = table["activation"]["scripts"]; !strings_in(scripts, "scripts").empty()) {
        throw declaration_error(
            location_of(*scripts.node()), "mlbuild does not run pixi's activation scripts",
            "move their variables to activation.env, or source them in the target's command");
      }
    }
  }

  static std::string range_of(TomlView spec) {
    const std::string range = string_in(spec.is_table() ? spec["version"] : spec, "a version");
    return range == "*" ? "" : replace_all(range, " ", "");
  }

  /// Throws for a path to anything but the project.
  bool is_own(const std::string& name, TomlView spec) const {
    if (spec["path"] && file_.place(string_in(spec["path"], "path")) != parent_path(file_.path)) {
      throw local_package_error(name, location_of(*spec.node()));
    }
    return static_cast<bool>(spec["path"]);
  }

  void add_conda(const std::string& name, TomlView spec) {
    const Location location = location_of(*spec.node());
    if (name.starts_with('-') || spec["git"] || spec["url"]) {
      throw declaration_error(location, quote(name) + " is not a package of a conda channel");
    }
    if (!is_own(name, spec)) {
      conda_[name] = {range_of(spec), string_in(spec["build"], "build"),
                      channel_at(string_in(spec["channel"], "channel")), location};
    }
  }

  void add_python(const std::string& name, TomlView spec) {
    if (is_own(name, spec)) {
      // pixi installs what the project's own package needs.
      if (const ProjectFile project = file_.beside("pyproject.toml"); project.exists()) {
        std::ranges::copy(project_requirements(project.read(), {}), std::back_inserter(python_));
      }
      return;
    }
    if (spec["index"]) {
      recipe_.pip_options.push_back("--extra-index-url " + string_in(spec["index"], "index"));
    }
    std::erase_if(python_, [&](const Requirement& earlier) { return earlier.name == name; });
    python_.push_back({name, strings_in(spec["extras"], "extras"), range_of(spec),
                       spec.is_table() ? source_url(*spec.as_table()) : "",
                       string_in(spec["env-markers"], "env-markers"), location_of(*spec.node())});
  }

  void add_declared() {
    for (const auto& [name, request] : conda_) {
      const std::string range = request.range.empty() && !request.build.empty() ? "*" : request.range;
      const std::string channel = request.channel.empty() ? "" : request.channel + "::";
      recipe_.conda.emplace_back(trim(fmt::format("{}{} {} {}", channel, name, range, request.build)));
    }
    std::ranges::transform(python_, std::back_inserter(recipe_.pip), &Requirement::text);
  }

  /// Its file is called NAME-VERSION-BUILD.conda, or .tar.bz2.
  void add_locked_conda(const Yaml& entry) {
    const std::string file = url_file_name(entry.string());
    const std::string stem = file.substr(0, file.rfind(file.ends_with(".conda") ? ".conda" : ".tar.bz2"));
    const std::vector<std::string_view> pieces = split(stem, '-');
    if (stem == file) {
      return;  // A package that pixi builds from sources; `is_own` has let only the project through.
    }
    if (pieces.size() < 3) {
      throw entry.error("is not the file of a conda package");
    }
    const std::string name = join(Strings(pieces.begin(), pieces.end() - 2), "-");
    const std::string_view version = pieces[pieces.size() - 2];
    const std::string_view place = parent_path(parent_path(entry.string()));
    const auto channel = std::ranges::find_if(
        recipe_.channels, [&](const std::string& one) { return place.ends_with("/" + channel_name(one)); });
    const bool is_later = channel != recipe_.channels.begin() && channel != recipe_.channels.end();
    recipe_.conda.push_back(
        fmt::format("{}{}=={}={}", is_later ? *channel + "::" : "", name, version, pieces.back()));
    locked_[package_name(name)] = version;
  }

  void add_locked_python(const Yaml& entry, const Yaml& packages) {
    const std::string& url = entry.string();
    const auto record = std::ranges::find_if(
        packages.list(), [&](const Yaml& package) { return package["pypi"].string_or("") == url; });
    if (record == packages.list().end()) {
      throw entry.error("is not among the packages", "run `pixi lock`");
    }
    const std::string name = package_name(record->required("name").string());
    const std::string version = (*record)["version"].string_or("");
    locked_[name] = version;
    if (file_.place(url) == parent_path(file_.path)) {
      return;
    }
    if (url.starts_with("git+")) {
      recipe_.pip.push_back(fmt::format("{} @ {}", name, locked_git_url(url)));
    } else if (url.starts_with("direct+")) {
      recipe_.pip.push_back(fmt::format("{} @ {}", name, url.substr(url.find('+') + 1)));
    } else {
      recipe_.pip.push_back(fmt::format("{}=={}", name, version));
    }
  }

  void add_locked(const ProjectFile& file) {
    const Yaml lock = parse_yaml(read_file(file.path), file.shown);
    const std::string format = lock.required("version").string();
    if (format != "6" && format != "7") {
      throw lock["version"].error("is " + printable(format) + ", and only 6 and 7 can be read");
    }
    const Yaml& platforms = lock.required("environments").required("default").required("packages");
    if (!platforms.map().empty() && platforms.find(this_platform()) == nullptr) {
      throw declaration_error(platforms.location,
                              fmt::format("{} has nothing for {}", file.shown, this_platform()),
                              "run `pixi workspace platform add " + this_platform() + "`");
    }
    for (const Yaml& entry : platforms[this_platform()].list()) {
      if (const Yaml* conda = entry.find("conda")) {
        add_locked_conda(*conda);
      } else if (const Yaml* python = entry.find("pypi")) {
        add_locked_python(*python, lock["packages"]);
      }
    }
    const auto require = [&](const std::string& name, const std::string& range, const Location& location) {
      const auto found = locked_.find(package_name(name));
      if (found == locked_.end() || is_outside_range(found->second, range)) {
        throw stale_lock_error(file, "it lacks " + std::string(trim(name + " " + range)), location,
                               "pixi lock");
      }
    };
    for (const auto& [name, request] : conda_) {
      require(name, request.range, request.location);
    }
    for (const Requirement& requirement : python_) {
      // A conda package may stand in for one of PyPI's under another name, as pytorch does for torch.
      if (requirement.marker.empty() && locked_.contains(requirement.name)) {
        require(requirement.name, requirement.range, requirement.location);
      } else {
        recipe_.pip.push_back(requirement.text());
      }
    }
  }

  const ProjectFile& file_;
  const toml::table document_;
  Recipe recipe_;
  std::map<std::string, CondaRequest> conda_;
  std::vector<Requirement> python_;
  std::map<std::string, std::string> variables_;
  std::map<std::string, std::string> locked_;  ///< Versions by name.
};

}  // namespace

Recipe read_pixi(const ProjectFile& file) {
  return PixiReader(file).read();
}

}  // namespace mlbuild
