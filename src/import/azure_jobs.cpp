#include "import/azure_jobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "action/content.h"
#include "base/path.h"

namespace mlbuild::import {
namespace {

constexpr int kDeepest = 16;
constexpr size_t kMostJobs = 10'000;

/// The parts of `${{parent.inputs.x}}`, given alone or as a `path`; none for anything else.
Strings binding_of(const Yaml& node) {
  const std::string_view text = trim(node.is_map() ? node["path"].text : node.text);
  if (!text.starts_with("${{") || text.find("}}") + 2 != text.size()) {
    return {};
  }
  const std::vector<std::string_view> parts = split(trim(text.substr(3, text.size() - 5)), '.');
  return {parts.begin(), parts.end()};
}

class JobReader {
 public:
  JobReader(const Project& project, Draft& draft) : project_(project), draft_(draft) {}

  void read(AzureJob& job, const std::string& target_name, int depth) {
    const Yaml& use = job.use.node;
    if (depth > kDeepest || ++count_ > kMostJobs) {
      throw use.error("makes too many jobs, or pipelines within pipelines",
                      "does a component include itself?");
    }
    const Yaml& component = use["component"];
    if (component.is_scalar() && is_azure_asset(component.text)) {
      const std::optional<AzurePart> found = find_component(component);
      if (!found) {
        draft_.note(component.location,
                    fmt::format("the job {} is left out, as its component is in the cloud; "
                                "download it, and name its file",
                                quote(job.name)));
        return;
      }
      job.definition = *found;
      if (!component.text.ends_with("@latest") &&
          !component.text.ends_with(":" + found->node["version"].text) &&
          component.text != "azureml:" + found->node["name"].text) {
        job.guess = {
            component.location,
            fmt::format("the file that stands for {} does not give that version; check that it is the same",
                        quote(component.text))};
      }
    } else {
      job.definition = component.is_null() ? job.use : azure_part(component, job.use.folder, project_);
    }
    const Yaml& definition = job.definition.node;
    const std::string type = definition["type"].string_or(definition.find("jobs") ? "pipeline" : "command");
    const Strings types{"command", "pipeline",      "sweep",   "parallel", "spark",       "automl",
                        "import",  "data_transfer", "if_else", "do_while", "parallel_for"};
    if (const std::string hint = spelling_hint(type, types); !contains(types, type) && !hint.empty()) {
      throw definition["type"].error("cannot be " + quote(type), hint);
    }
    if ((type != "command" && type != "pipeline") || use.find("trial") != nullptr) {
      draft_.note(use.location,
                  fmt::format("the job {} is left out: its type is {}, and only commands and "
                              "pipelines are imported",
                              quote(job.name), quote(use.find("trial") != nullptr ? "sweep" : type)));
      return;
    }
    note_unused(use);
    note_unused(definition);
    if (type == "command") {
      declare(job, target_name);
      return;
    }
    for (const Yaml& entry : definition.required("jobs").map()) {
      AzureJob& child = job.children.emplace_back();
      child.name = entry.key;
      child.parent = &job;
      child.use = azure_part(entry, job.definition.folder, project_);
      read(child, depth == 0 ? entry.key : target_name + "-" + entry.key, depth + 1);
    }
  }

 private:
  struct ComponentFile {
    std::string path;
    Yaml node;
  };

  void read_component(const std::string& path) {
    try {
      const Yaml node = project_.load(path);
      if (node.is_map() && node["name"].is_scalar() && !node["$schema"].text.ends_with("Job.schema.json") &&
          (node.find("command") != nullptr || node.find("jobs") != nullptr || node.find("task") != nullptr)) {
        components_[node["name"].text].push_back({path, node});
      }
    } catch (const Error& error) {
      draft_.note(error.location(), fmt::format("not searched for components: {}", error.what()));
    }
  }

  void read_components(const std::string& folder) {
    for (const FolderEntry& entry : list_folder(project_.on_disk(folder))) {
      const std::string path = join_path(folder, entry.name);
      if (entry.name.starts_with('.') || is_never_a_source(entry.name)) {
        continue;
      }
      if (entry.type != FolderEntry::Type::Folder) {
        if (path.ends_with(".yml") || path.ends_with(".yaml")) {
          read_component(path);
        }
      } else if (!project_.status(path + "/pyvenv.cfg").exists() &&
                 !project_.status(path + "/conda-meta").exists()) {
        read_components(path);
      }
    }
  }

  /// Finds the file that a registered component was made from, in the pipeline's folder or below it.
  /// `reference` is such as azureml:NAME@latest or azureml:NAME:VERSION. A note says what was found.
  std::optional<AzurePart> find_component(const Yaml& reference) {
    constexpr std::string_view kScheme = "azureml:";
    if (!reference.text.starts_with(kScheme) || is_url(reference.text)) {
      return std::nullopt;
    }
    if (!has_read_components_) {
      has_read_components_ = true;
      read_components("");
    }
    const std::string rest = reference.text.substr(kScheme.size());
    const size_t end = std::min(rest.find_first_of(":@"), rest.size());
    const std::vector<ComponentFile>& named = components_[rest.substr(0, end)];
    const auto version_of = [](const ComponentFile& file) { return file.node["version"].text; };

    std::string version;
    if (rest[end] == ':') {
      version = rest.substr(end + 1);
    } else {
      for (const ComponentFile& file : named) {
        version = strverscmp(version_of(file).c_str(), version.c_str()) > 0 ? version_of(file) : version;
      }
    }
    // A file without a version gets one when it is registered.
    version = std::ranges::count(named, version, version_of) > 0 ? version : "";
    std::vector<ComponentFile> found = named;
    std::erase_if(found, [&](const ComponentFile& file) { return version_of(file) != version; });
    if (found.size() == 1) {
      draft_.note(reference.location,
                  fmt::format("{} is taken to be {}", quote(reference.text), quote(found[0].path)));
      return AzurePart{found[0].node, std::string(parent_path(found[0].path))};
    }
    const Strings others = transformed(found.empty() ? named : found, [&](const ComponentFile& file) {
      return quote(file.path) + (found.empty() ? " has version " + printable(version_of(file)) : "");
    });
    if (!others.empty()) {
      draft_.note(reference.location,
                  fmt::format("{} matches {}: {}", quote(reference.text),
                              found.empty() ? "no file" : "several files", join(others, ", ")));
    }
    return std::nullopt;
  }

  void note_unused(const Yaml& node) {
    draft_.note_other_keys(node, {"$schema", "type", "name", "display_name", "description", "command", "code",
                                  "component", "jobs", "inputs", "outputs", "environment",
                                  "environment_variables", "limits", "is_deterministic"});
    draft_.note_other_keys(node["limits"], {"timeout"});
    for (const Yaml& output : node["outputs"].map()) {
      if (output.is_map() && binding_of(output).empty()) {
        draft_.note_other_keys(output, {"type", "mode", "description"});
      }
    }
  }

  void declare(AzureJob& job, const std::string& target_name) {
    job.target = &draft_.add_target(target_name);
    Names places{.taken = {"outputs"}};
    for (const std::string& name : job.ports("outputs")) {
      const Yaml& port = job.definition.node["outputs"][name];
      const bool is_file = port.is_map() && port["type"].text == "uri_file";
      job.outputs[name] =
          job.target->outputs.add(name, Value::of_string(places.take(name) + (is_file ? "" : "/")));
    }
  }

  const Project& project_;
  Draft& draft_;
  bool has_read_components_ = false;
  std::map<std::string, std::vector<ComponentFile>> components_;  ///< By the component's name.
  size_t count_ = 0;
};

AzureInput missing(const std::string& reason, const Yaml& node) {
  return {AzureInput::Kind::Missing, Value::of_string(reason), node.location};
}

AzureInput output_of(const AzureJob& job, const std::string& name, const Yaml& user) {
  if (const auto found = job.outputs.find(name); found != job.outputs.end()) {
    return {AzureInput::Kind::Data, Value::of_string(fmt::format(":{}#{}", job.target->name, found->second)),
            user.location};
  }
  for (const AzureJob& child : job.children) {
    for (const Yaml& output : child.use.node["outputs"].map()) {
      if (binding_of(output) == Strings{"parent", "outputs", name}) {
        return output_of(child, output.key, user);
      }
    }
  }
  if (job.target == nullptr && job.children.empty()) {
    return missing(fmt::format("comes from the job {}, which is left out", quote(job.name)), user);
  }
  throw user.error(
      fmt::format("names the output {}, which the job {} does not make", quote(name), quote(job.name)),
      spelling_hint(name, job.ports("outputs")));
}

AzureInput follow(const Strings& binding, const AzureJob& job, const Yaml& node) {
  const AzureJob* pipeline = binding[0] == "parent" ? job.parent : nullptr;
  if (pipeline != nullptr && binding.size() == 3 && binding[1] == "inputs") {
    const Strings names = pipeline->ports("inputs");
    if (!contains(names, binding[2])) {
      throw node.error("names no input of its pipeline", choice_hint(binding[2], names));
    }
    return azure_input(*pipeline, binding[2]);
  }
  if (pipeline != nullptr && binding.size() == 5 && binding[1] == "jobs" && binding[3] == "outputs") {
    const auto other = std::ranges::find(pipeline->children, binding[2], &AzureJob::name);
    if (other == pipeline->children.end()) {
      throw node.error("names no job of its pipeline",
                       choice_hint(binding[2], pipeline->definition.node["jobs"].keys()));
    }
    return output_of(*other, binding[4], node);
  }
  return missing("has the expression " + quote(join(binding, ".")), node);
}

/// Azure ML spells booleans as Python does.
AzureInput literal(const Yaml& node, const std::string& type) {
  Value value = type == "string" ? Value::of_string(node.string()) : node.scalar();
  if (value.type == Value::Type::Boolean) {
    value = Value::of_string(node.boolean(false) ? "True" : "False");
  }
  return {AzureInput::Kind::Literal, value, node.location};
}

AzureInput data(const Yaml& path, const std::string& folder) {
  if (is_azure_asset(path.string()) || contains(path.text, "${{")) {
    return missing("is " + quote(path.text) + ", in the cloud", path);
  }
  return {AzureInput::Kind::Data, path_value(azure_path(path, folder)), path.location};
}

}  // namespace

const Yaml& AzureJob::setting(std::string_view key) const {
  return use.node[key].is_null() ? definition.node[key] : use.node[key];
}

const std::string& AzureJob::folder_of(std::string_view key) const {
  return use.node[key].is_null() ? definition.folder : use.folder;
}

Strings AzureJob::ports(std::string_view key) const {
  Strings names = definition.node[key].keys();
  for (const std::string& name : use.node[key].keys()) {
    if (!contains(names, name)) {
      names.push_back(name);
    }
  }
  return names;
}

void read_azure_jobs(AzureJob& root, const Yaml& file, const Project& project, Draft& draft) {
  root.use = {file, ""};
  JobReader(project, draft).read(root, root.name, 0);
}

AzureInput azure_input(const AzureJob& job, const std::string& name) {
  const Yaml& given = job.use.node["inputs"][name];
  const Yaml& port = job.definition.node["inputs"][name];
  const std::string type = port.is_map() ? port["type"].string_or("uri_folder") : "";
  const bool takes_data = !contains(Strings{"", "string", "integer", "number", "boolean"}, type);
  if (const Strings binding = binding_of(given); !binding.empty()) {
    if (AzureInput bound = follow(binding, job, given); bound.kind != AzureInput::Kind::Absent) {
      return bound;
    }
  } else if (given.is_map() && !given["path"].is_null()) {
    return data(given["path"], job.use.folder);
  } else if (given.is_map() && !given["default"].is_null()) {
    return literal(given["default"], type);
  } else if (!given.is_map() && !given.is_null()) {
    if (contains(given.string(), "${{parent.")) {
      return missing("has an expression inside other text", given);
    }
    return takes_data || given.text.starts_with("azureml:") ? data(given, job.use.folder)
                                                            : literal(given, type);
  }
  if (port.is_map() && !port["default"].is_null()) {
    return literal(port["default"], type);
  }
  if (port.is_null() || (port.is_map() && port["optional"].boolean(false))) {
    return {};
  }
  return missing("has no value", port);
}

}  // namespace mlbuild::import
