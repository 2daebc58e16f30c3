#include "import/azure_environment.h"

#include <fmt/format.h>

#include "base/path.h"
#include "import/formats.h"

namespace mlbuild::import {

bool is_azure_asset(std::string_view text) {
  return text.starts_with("azureml:") || text.starts_with("git+") || is_url(text);
}

std::string azure_path(const Yaml& node, const std::string& folder) {
  const std::string text = replace_all(node.string(), "\\", "/");
  return path_from(folder, text.substr(text.starts_with("file:") ? 5 : 0));
}

AzurePart azure_part(const Yaml& node, const std::string& folder, const Project& project) {
  if (!node.is_scalar()) {
    return {node, folder};
  }
  const std::string path = azure_path(node, folder);
  return {project.load(path, node.location), std::string(parent_path(path))};
}

std::string AzureEnvironments::local_path(const Yaml& node, const std::string& folder) {
  std::string path = azure_path(node, folder);
  if (!project_.status(path).exists()) {
    draft_.note(node.location, quote(node.text) + " is not there");
  }
  return path;
}

std::string AzureEnvironments::add(const Yaml& node, const std::string& folder,
                                   const std::string& fallback_name) {
  if (node.is_scalar() && is_azure_asset(node.text)) {
    draft_.note(node.location, fmt::format("the environment {} is in the cloud, so the step uses your PATH; "
                                           "give it an `environment`",
                                           quote(node.text)));
    return {};
  }
  const AzurePart part = azure_part(node, folder, project_);
  const Yaml& image = part.node["image"];
  const Yaml& conda = part.node["conda_file"];
  const Yaml& build = part.node["build"];
  if (image.is_null() && conda.is_null() && build.is_null()) {
    throw part.node.error("needs `image`, `conda_file` or `build`");
  }
  draft_.note_other_keys(part.node, {"$schema", "name", "description", "image", "conda_file", "build"});
  draft_.note_other_keys(build, {"path", "dockerfile_path"});
  const std::string dockerfile = normal_path(build["dockerfile_path"].string_or("Dockerfile"));
  if (contains(dockerfile, "/")) {
    const std::string path = join_path(azure_path(build.required("path"), part.folder), dockerfile);
    const std::string text = "\n" + lowercase(project_.text_of(path));
    if (contains(text, "\ncopy ") || contains(text, "\nadd ")) {
      throw build["dockerfile_path"].error(
          "copies files from `path`, and mlbuild builds in the Dockerfile's own folder",
          "move it to the top of `path`");
    }
  }

  Entries inputs;
  if (conda.is_scalar()) {
    inputs.emplace_back("conda", path_value(local_path(conda, part.folder)));
  }
  if (!build.is_null()) {
    const Value context = path_value(local_path(build.required("path"), part.folder));
    inputs.emplace_back(
        "dockerfile", Value::of_string(context.text + "/" + (dockerfile == "Dockerfile" ? "" : dockerfile)));
  }
  const std::string inline_conda = conda.is_scalar() || conda.map().empty() ? "" : yaml_text(conda);
  std::string& label = labels_[table_of(inputs).json() + quote(image.string_or("")) + inline_conda];
  if (!label.empty()) {
    return label;
  }

  DraftTarget& target = draft_.add_target(part.node["name"].string_or(fallback_name));
  target.rule = "environment";
  target.description = part.node["description"].string_or("");
  if (!inline_conda.empty()) {
    const std::string file = target.name + ".conda.yml";
    draft_.files[file] = inline_conda;
    inputs.emplace_back("conda", Value::of_string(file));
  }
  for (const auto& [name, value] : inputs) {
    target.inputs.add(name, value);
  }
  if (!image.is_null()) {
    target.params.add("image", Value::of_string(image.text));
  }
  label = ":" + target.name;
  return label;
}

Draft import_azure_environment(const Yaml& file, const Project& project, const std::string& name) {
  Draft draft;
  draft.format = "an Azure ML environment";
  AzureEnvironments(project, draft).add(file, "", name);
  return draft;
}

}  // namespace mlbuild::import
