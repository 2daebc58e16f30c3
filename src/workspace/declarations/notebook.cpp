#include "workspace/declarations/notebook.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "base/saved_text.h"
#include "graph/shell_script.h"
#include "workspace/params/params_file.h"

namespace mlbuild {

void interpret_notebook(Target& target) {
  const auto names_one = [](const SourcePattern& pattern) {
    return !pattern.excludes && pattern.path.ends_with(".ipynb") && !contains(pattern.path, "*");
  };
  const Input* input = find_named(target.inputs, "notebook");
  if (input != nullptr && input->is_path()) {
    target.notebook = input->path;
  } else if (input != nullptr && input->absent &&
             std::ranges::count_if(target.source_patterns, names_one) == 1) {
    target.notebook = std::ranges::find_if(target.source_patterns, names_one)->path;
  }
  if (target.notebook.empty() || leaves_folder(target.notebook)) {
    throw declaration_error(target.location, target.label.text() + " needs one notebook of the workspace",
                            "name it in srcs, or as inputs = { notebook = \"train.ipynb\" }");
  }
  if (contains(target.notebook, "${{")) {
    throw declaration_error(target.location, "a notebook's path cannot hold a placeholder");
  }
  std::erase_if(target.inputs, [](const Input& given) { return given.name == "notebook"; });
  target.source_patterns.push_back({target.notebook, false, target.location});
  target.command.words.push_back(relative_path(target.notebook, target.package()));
  for (const Named<Value>& param : target.params) {
    const auto holds_it = [&](const Named<std::string>& variable) {
      const std::vector<Placeholder> placeholders = find_placeholders(variable.value);
      return find_named(placeholders, "params." + param.name) != nullptr;
    };
    if (const ParamsFile* file = file_of_param(target, param.name)) {
      target.command.words.push_back(fmt::format("{}={}", param.name, file_name(file->path)));
    } else if (std::ranges::any_of(target.env, holds_it)) {
      target.command.words.push_back(param.name + "=environ");
    }
  }
}

std::string code_cells_of(std::string bytes, const std::string& name) {
  using Json = nlohmann::json;
  std::string problem;  // Empty while the parser's own words say more.
  try {
    const Json notebook = Json::parse(plain_text(std::move(bytes), name));
    problem = "it has no list of cells";
    const std::string language =
        notebook.value(Json::json_pointer("/metadata/kernelspec/language"), "python");
    if (lowercase(language) != "python") {
      throw failure(fmt::format("{} is a notebook in {}, and only Python's can be run", printable(name),
                                printable(language)));
    }
    Json cells = Json::array();
    size_t number = 0;
    for (const Json& cell : notebook.at("cells")) {
      problem = fmt::format("cell {} needs a cell_type, text as its source, and text in its tags", ++number);
      const Json& source = cell.at("source");
      const std::string code =
          source.is_array() ? join(source.get<Strings>(), "") : source.get<std::string>();
      if (cell.at("cell_type") == "code" && !trim(code).empty()) {
        cells.push_back(
            {{"cell_type", "code"},
             {"id", fmt::format("cell-{}", cells.size())},
             {"execution_count", nullptr},
             {"metadata", {{"tags", cell.value(Json::json_pointer("/metadata/tags"), Strings())}}},
             {"outputs", Json::array()},
             {"source", code}});
      }
    }
    return Json{{"cells", cells}, {"metadata", Json::object()}, {"nbformat", 4}, {"nbformat_minor", 5}}.dump(
               1) +
           "\n";
  } catch (const Json::exception& error) {
    const std::string_view text = error.what();
    throw failure(fmt::format("{} is not a notebook of format 4: {}", printable(name),
                              problem.empty() ? printable(text.substr(text.find("] ") + 2)) : problem));
  }
}

}  // namespace mlbuild
