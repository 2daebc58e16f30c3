#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/path.h"
#include "import/dvc_stages.h"
#include "import/formats.h"

namespace mlbuild::import {
namespace {

/// Whether `path` is `folder` or lies below it. Either may start by going up.
bool lies_in(const std::string& path, const std::string& folder) {
  return folder.empty() ? !leaves_folder(path) : is_within(path, folder);
}

bool depends_on(const DvcStage& stage, const std::string& path) {
  return std::ranges::any_of(stage.dependencies,
                             [&](const DvcPath& listed) { return lies_in(path, listed.path); });
}

bool is_code(std::string_view path) {
  const std::string name = lowercase(file_name(path));
  const size_t dot = name.rfind('.');
  return dot != std::string::npos &&
         contains(Strings{"py", "sh", "bash", "r", "jl", "js", "pl", "rb", "awk", "ipynb"},
                  name.substr(dot + 1));
}

Strings words_of(const DvcStage& stage) {
  Strings words;
  for (const Script& command : stage.commands) {
    std::string text = replace_all(command.pasted(), ">", " > ");
    std::ranges::replace_if(text, [](char letter) { return contains("\t\n\"';&|()<=", {&letter, 1}); }, ' ');
    for (const std::string_view word : split(text, ' ')) {
      words.emplace_back(word);
    }
  }
  return words;
}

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

class Converter {
 public:
  Converter(const Yaml& file, const Project& project)
      : project_(project), pipeline_(read_dvc_pipeline(file, project, draft_)) {}

  Draft run() {
    draft_.format = "a DVC pipeline";
    read_lock();
    for (const DvcStage& stage : pipeline_.stages) {
      declare_outputs(stage, draft_.add_target(stage.name));
    }
    for (size_t i = 0; i < pipeline_.stages.size(); ++i) {
      fill_target(pipeline_.stages[i], draft_.targets[i]);
    }
    note_copied_values();
    for (const DvcPath& metrics : pipeline_.metrics) {
      if (product_holding(metrics.path) == nullptr) {
        draft_.note(metrics.location,
                    quote(metrics.path) + " is no stage's output, so its metrics are left out");
      }
    }
    return std::move(draft_);
  }

 private:
  struct Product {
    std::string path;
    const DraftTarget* target = nullptr;
    std::string output;
    bool is_in_place = true;  ///< Whether the output has the path that the step writes.
  };

  /// The lock is only a source of hints, so one with a merge conflict in it stops nothing.
  void read_lock() {
    if (!project_.status("dvc.lock").is_file()) {
      return;
    }
    try {
      const Yaml lock = project_.load("dvc.lock");
      for (const Yaml& stage : lock["stages"].map()) {
        for (const Yaml& output : stage["outs"].list()) {
          const std::string key = replace_all(stage.key, "@", "-") + ":" + normal_path(output["path"].text);
          locked_as_folder_[key] = output["md5"].text.ends_with(".dir");
        }
      }
    } catch (const Error& error) {
      draft_.note(error.location(), fmt::format("the lock is not used: {}", error.what()));
    }
  }

  /// dvc.yaml does not say, and mlbuild must know.
  bool is_folder(const DvcPath& output, const DvcStage& stage) {
    if (const FileStatus status = project_.status(output.path); output.ends_in_slash || status.exists()) {
      return output.ends_in_slash || status.is_folder();
    }
    const std::string written = relative_path(project_.on_disk(output.path), project_.on_disk(stage.folder));
    if (const auto locked = locked_as_folder_.find(stage.name + ":" + written);
        locked != locked_as_folder_.end()) {
      return locked->second;
    }
    const Strings words = words_of(stage);
    for (size_t i = 1; i < words.size(); ++i) {
      const std::string path = path_from(stage.folder, words[i]);
      if (lies_in(path, output.path) && (path != output.path || words[i - 1] == ">")) {
        return path != output.path;
      }
    }
    const std::string_view name = file_name(output.path);
    const std::string_view extension = name.substr(std::min(name.rfind('.'), name.size()));
    if (extension.size() > 1 && std::isdigit(static_cast<unsigned char>(extension[1])) == 0) {
      return false;
    }
    draft_.note(output.location,
                quote(output.path) + " is taken for a folder; if it is a file, drop the / in `outputs`");
    return true;
  }

  const Product* product_holding(std::string path) const {
    for (; !path.empty(); path = std::string(parent_path(path))) {
      if (const auto found = products_.find(path); found != products_.end()) {
        return &found->second;
      }
    }
    return nullptr;
  }

  std::vector<const Product*> products_below(const std::string& folder) const {
    std::vector<const Product*> found;
    const std::string prefix = folder.empty() ? "" : folder + "/";
    for (auto at = products_.lower_bound(prefix); at != products_.end() && at->first.starts_with(prefix);
         ++at) {
      if (lies_in(at->first, folder)) {
        found.push_back(&at->second);
      }
    }
    return found;
  }

  void declare_outputs(const DvcStage& stage, DraftTarget& target) {
    for (const DvcPath& output : stage.outputs) {
      const Product* other = product_holding(output.path);
      if (other != nullptr && other->target == &target && other->path == output.path) {
        continue;
      }
      if (const auto below = products_below(output.path); other == nullptr && !below.empty()) {
        other = below[0];
      }
      if (other != nullptr) {
        throw declaration_error(output.location,
                                fmt::format("the output {} overlaps {}, an output of {}", quote(output.path),
                                            quote(other->path), other->target->name));
      }
      if (lies_in(stage.folder, output.path) || file_name(output.path) == "..") {
        throw declaration_error(output.location, "an output cannot hold the folder that its stage runs in");
      }
      std::string place = replace_all(output.path, "${{", "_");
      while (place.starts_with("../")) {
        place.erase(0, 3);
      }
      const Value declared = Value::of_string(place + (is_folder(output, stage) ? "/" : ""));
      const std::string name = target.outputs.add(std::string(file_name(output.path)), declared);
      products_[output.path] = {output.path, &target, name, place == output.path};
    }
  }

  static void add_product(const Product& product, const DvcPath& dependency, DraftTarget& target) {
    if (product.target == &target) {
      throw declaration_error(dependency.location, fmt::format("{} depends on its own output {}", target.name,
                                                               quote(product.path)));
    }
    const Value label = Value::of_string(fmt::format(":{}#{}", product.target->name, product.output));
    target.inputs.add(product.output, table_of({{"from", label}, {"at", path_value(product.path)}}));
  }

  void add_dependency(const DvcPath& dependency, DraftTarget& target) {
    if (const Product* product = product_holding(dependency.path)) {
      add_product(*product, dependency, target);
      return;
    }
    const std::vector<const Product*> inside = products_below(dependency.path);
    if (inside.empty() && !project_.status(dependency.path).exists()) {
      draft_.note(dependency.location,
                  quote(dependency.path) + " is not there; if DVC keeps it, run `dvc pull`");
    }
    if (inside.empty() || !list_folder(project_.on_disk(dependency.path)).empty()) {
      target.add_source(dependency.path);
      for (const Product* product : inside) {
        target.srcs.push_back("!" + product->path);
      }
    }
    for (const Product* product : inside) {
      add_product(*product, dependency, target);
    }
  }

  const Strings& names_in(const DvcPath& file) {
    const auto [entry, is_new] = param_names_.try_emplace(file.path);
    if (is_new) {
      add_names(project_.load(file.path, file.location), "", entry->second);
    }
    return entry->second;
  }

  /// Fills the target's `params_from` and `file_params`. Says whether it could; if not, the file must be a
  /// plain dependency.
  bool add_params_from(const DvcParams& params, DraftTarget& target) {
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

  /// DVC shows a stage all of a file, whichever keys it lists. Only a stage that has no sign of opening the
  /// file gets just the keys that its command names.
  void add_params(const DvcStage& stage, const Strings& code, DraftTarget& target) {
    for (DvcParams params : stage.params) {
      const auto names_it = [&](const std::string& text) {
        return contains(text, file_name(params.file.path)) || contains(text, "dvc.api") ||
               contains(text, "from dvc ") || contains(text, "hydra");
      };
      const auto opens_it = [&](const std::string& path) { return names_it(project_.text_of(path)); };
      if (params.is_listed || depends_on(stage, params.file.path) ||
          std::ranges::any_of(words_of(stage), names_it) || std::ranges::any_of(code, opens_it)) {
        if (params.is_listed && !contains(params.keys, "")) {
          draft_.note(
              params.file.location,
              fmt::format(
                  "the stage may read any key of {0}, so each edit to a value there reruns it; to take "
                  "fewer, write \"{0}#KEY\" in `params_from`",
                  printable(params.file.path)));
        }
        params.is_listed = true;
        params.keys = {""};
      }
      const bool is_taken = product_holding(params.file.path) == nullptr && add_params_from(params, target);
      if (!is_taken && params.is_listed) {
        add_dependency(params.file, target);
      }
    }
  }

  /// The scripts that a stage's command names, and the modules that they import.
  Strings code_of(const DvcStage& stage) const {
    Strings code;
    const Strings words = words_of(stage);
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string path = path_from(stage.folder, words[i]);
      const std::string before = i == 0 ? "" : words[i - 1];
      const FileStatus status = path.starts_with('/') ? FileStatus() : project_.status(path);
      if (before == "-m") {
        std::ranges::copy(project_.python().of_module(words[i], stage.folder), std::back_inserter(code));
      } else if (status.is_file() && before != ">" &&
                 (is_code(path) || (status.is_executable() && words[i].starts_with("./")))) {
        code.push_back(path);
      }
    }
    Strings python;
    std::ranges::copy_if(code, std::back_inserter(python),
                         [](const std::string& path) { return path.ends_with(".py"); });
    std::ranges::copy(project_.python().of_files(python, {stage.folder}), std::back_inserter(code));
    return code;
  }

  /// DVC lets a stage run code that it does not list, and the sandbox does not.
  void add_unlisted_code(const DvcStage& stage, const Strings& code, DraftTarget& target) {
    for (const std::string& path : code) {
      if (product_holding(path) == nullptr && !depends_on(stage, path)) {
        target.add_source(path);
      }
    }
  }

  void add_metrics(const DvcStage& stage, const DraftTarget& target, Script& script) {
    std::map<std::string, Location> files;
    for (const DvcPath& output : stage.outputs) {
      if (output.is_metrics) {
        files[output.path] = output.location;
      }
    }
    for (const DvcPath& metrics : pipeline_.metrics) {
      if (const Product* product = product_holding(metrics.path); product && product->target == &target) {
        files[metrics.path] = metrics.location;
      }
    }
    for (const auto& [path, location] : files) {
      if (lowercase(path).ends_with(".json")) {
        script.add_code("{ tr -d '\\r\\n' < " + path_word(path) + "; echo; } >> \"$MLBUILD_METRICS\"\n");
      } else {
        draft_.note(location, quote(path) + " is kept as an output, but only JSON files are read as metrics");
      }
    }
  }

  void note_copied_values() {
    for (size_t i = 0; i < pipeline_.stages.size(); ++i) {
      if (const auto names = std::views::keys(draft_.targets[i].params.entries()); !names.empty()) {
        draft_.note(pipeline_.stages[i].location, "from now on, these have their values in BUILD.toml: " +
                                                      join({names.begin(), names.end()}, ", "));
      }
    }
  }

  void fill_target(const DvcStage& stage, DraftTarget& target) {
    target.description = stage.description;
    for (const DvcPath& dependency : stage.dependencies) {
      add_dependency(dependency, target);
    }
    const Strings code = code_of(stage);
    add_params(stage, code, target);
    add_unlisted_code(stage, code, target);
    for (const Note& blocker : stage.blockers) {
      draft_.block(target, blocker);
    }
    if (stage.always_changed) {
      target.settings.emplace_back("cache", Value::of_boolean(false));
    }

    // The project's own tree has these folders, and the sandbox only those with a source in them.
    Strings folders{path_word(stage.folder)};
    for (const DvcPath& output : stage.outputs) {
      folders.push_back(path_word(std::string(parent_path(output.path))));
    }
    std::erase(folders, path_word(""));
    sort_unique(folders);

    Script script;
    script.add_code(folders.empty() ? "" : "mkdir -p " + join(folders, " ") + "\n");
    for (const Script& command : stage.commands) {
      script.add_command(command, stage.folder);
    }
    if (target.name != stage.name && !contains(stage.name, "@")) {
      draft_.note(stage.location, fmt::format("the stage {} is called {}", quote(stage.name), target.name));
    }
    add_metrics(stage, target, script);
    std::set<std::string> moved;
    for (const DvcPath& output : stage.outputs) {
      if (!products_.at(output.path).is_in_place && moved.insert(output.path).second) {
        script.add_move(output.path, products_.at(output.path).output);
      }
    }
    target.command = script.command_for(target, draft_);
  }

  const Project& project_;
  Draft draft_;
  DvcPipeline pipeline_;
  std::map<std::string, Strings> param_names_;  ///< The dotted names of each file's values.
  std::map<std::string, Product> products_;
  std::map<std::string, bool> locked_as_folder_;
};

}  // namespace

Draft import_dvc(const Yaml& file, const Project& project) {
  return Converter(file, project).run();
}

}  // namespace mlbuild::import
