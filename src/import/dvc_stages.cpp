#include "import/dvc_stages.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/path.h"
#include "import/dvc_variables.h"

namespace mlbuild::import {
namespace {

constexpr size_t kMostStages = 10'000;

Yaml text_node(const std::string& text) {
  return {.kind = Yaml::Kind::Scalar, .text = text};
}

class PipelineReader {
 public:
  PipelineReader(const Project& project, Draft& draft) : draft_(draft), globals_(project) {}

  DvcPipeline read(const Yaml& file) {
    draft_.note_other_keys(file, {"stages", "vars", "metrics"});
    globals_.load(file["vars"], "");
    for (const Yaml& stage : file.required("stages").map()) {
      if (stage.find("foreach") != nullptr) {
        read_foreach(stage);
      } else if (stage.find("matrix") != nullptr) {
        read_matrix(stage);
      } else {
        read_stage(stage.key, stage, globals_);
      }
    }
    for (const Yaml& entry : file["metrics"].list()) {
      pipeline_.metrics.push_back({path_from("", globals_.fill(entry.string(), entry)), entry.location});
    }
    return std::move(pipeline_);
  }

 private:
  void read_foreach(const Yaml& group) {
    draft_.note_other_keys(group, {"foreach", "do"});
    const Yaml members = globals_.resolve(group.required("foreach"));
    if (!is_composite(members)) {
      throw members.error("must be a list or a mapping");
    }
    const bool by_index = std::ranges::any_of(members.items, is_composite);
    for (size_t i = 0; i < members.items.size(); ++i) {
      const Yaml& member = members.items[i];
      DvcVariables variables = globals_;
      variables.set("item", member);
      std::string key = member.key;
      if (members.is_map()) {
        variables.set("key", text_node(key));
      } else {
        key = by_index ? std::to_string(i) : dvc_value(member).text;
      }
      read_stage(group.key + "-" + key, group.required("do"), variables);
    }
  }

  void read_matrix(const Yaml& group) {
    const Yaml axes = globals_.resolve(group.required("matrix"));
    size_t count = 1;
    for (const Yaml& axis : axes.map()) {
      count = std::min(count * axis.list().size(), kMostStages + 1);
    }
    if (count > kMostStages) {
      throw axes.error(fmt::format("makes more than {} stages", kMostStages));
    }
    for (size_t number = 0; number < count; ++number) {
      Yaml item{.kind = Yaml::Kind::Map};
      Strings fragments;
      size_t stride = count;
      for (const Yaml& axis : axes.items) {
        stride /= axis.items.size();
        const size_t index = number / stride % axis.items.size();
        const Yaml& value = axis.items[index];
        fragments.push_back(is_composite(value) ? axis.key + std::to_string(index) : dvc_value(value).text);
        item.items.emplace_back(value).key = axis.key;
      }
      DvcVariables variables = globals_;
      variables.set("item", item);
      variables.set("key", text_node(join(fragments, "-")));
      read_stage(group.key + "-" + join(fragments, "-"), group, variables);
    }
  }

  void read_stage(const std::string& name, const Yaml& node, DvcVariables variables) {
    if (pipeline_.stages.size() == kMostStages) {
      throw node.error(fmt::format("makes more than {} stages", kMostStages));
    }
    draft_.note_other_keys(node, {"cmd", "wdir", "deps", "params", "outs", "metrics", "plots", "vars", "desc",
                                  "frozen", "always_changed", "matrix"});
    DvcStage stage{.name = name, .location = node.location};
    stage.folder = path_from("", variables.fill(node["wdir"].string_or(""), node["wdir"]));
    if (stage.folder.starts_with('/')) {
      throw node["wdir"].error("must be a relative path, as a step sees only its workspace");
    }
    variables.load(node["vars"], stage.folder);
    const auto field = [&](std::string_view key) { return variables.resolve(node[key]); };

    read_commands(node.required("cmd"), variables, stage);
    stage.description = field("desc").string_or("");
    read_dependencies(field("deps"), stage);
    read_params(field("params"), stage);
    for (const char* key : {"outs", "metrics", "plots"}) {
      read_outputs(field(key), stage);
    }
    stage.always_changed =
        field("always_changed").boolean(false) ||
        (stage.dependencies.empty() && field("params").list().empty() && stage.outputs.empty());
    if (field("frozen").boolean(false)) {
      draft_.note(
          node["frozen"].location,
          fmt::format(
              "the stage {} is frozen, so it gets no target, and other stages read its outputs from the disk",
              quote(name)));
      return;
    }
    pipeline_.stages.push_back(std::move(stage));
  }

  void read_commands(const Yaml& node, const DvcVariables& variables, DvcStage& stage) {
    for (const Yaml& command : node.is_list() ? node.items : std::vector{node}) {
      stage.commands.push_back(variables.command(command));
    }
    if (stage.commands.empty()) {
      throw node.error("is empty");
    }
  }

  static DvcPath path_of(const std::string& text, const Yaml& node, const DvcStage& stage) {
    if (text.empty() || text.find('\0') != std::string::npos) {
      throw node.error("is not a path");
    }
    return {path_from(stage.folder, text), node.location, text.ends_with('/')};
  }

  static void read_dependencies(const Yaml& list, DvcStage& stage) {
    for (const Yaml& entry : list.list()) {
      if (is_url(entry.string()) || entry.text.starts_with('/')) {
        stage.blockers.push_back({entry.location, fmt::format("the dependency {} is outside the project; "
                                                              "name it, or a fetch target, in `inputs`",
                                                              quote(entry.text))});
      } else {
        stage.dependencies.push_back(path_of(entry.text, entry, stage));
      }
    }
  }

  static DvcParams& params_of(const DvcPath& file, DvcStage& stage) {
    const auto found =
        std::ranges::find(stage.params, file.path, [](const DvcParams& params) { return params.file.path; });
    return found != stage.params.end() ? *found : stage.params.emplace_back(DvcParams{file, {}, false});
  }

  static void read_params(const Yaml& list, DvcStage& stage) {
    const auto add = [&](const std::string& file, const Yaml& entry, const std::string& key) {
      DvcParams& params = params_of(path_of(file, entry, stage), stage);
      params.keys.push_back(key);
      params.is_listed = true;
    };
    for (const Yaml& entry : list.list()) {
      if (entry.is_scalar()) {
        add("params.yaml", entry, entry.text);
        continue;
      }
      for (const Yaml& file : entry.map()) {
        if (file.list().empty()) {
          add(file.key, file, "");
        }
        for (const Yaml& key : file.list()) {
          add(file.key, file, key.string());
        }
      }
    }
    for (const Script& command : stage.commands) {
      for (const ValueOrigin& origin : command.origins()) {
        params_of({origin.file, stage.location}, stage).keys.push_back(origin.key);
      }
    }
  }

  void read_outputs(const Yaml& list, DvcStage& stage) {
    const auto add = [&](const std::string& text, const Yaml& entry) {
      DvcPath output = path_of(text, entry, stage);
      output.is_metrics = list.key == "metrics";
      if (is_url(text) || text.starts_with('/')) {
        stage.blockers.push_back(
            {entry.location,
             fmt::format(
                 "the output {} is outside the project; have the command write one of its `outputs` instead",
                 quote(text))});
      } else {
        stage.outputs.push_back(std::move(output));
      }
    };
    for (const Yaml& entry : list.list()) {
      if (!entry.is_map()) {
        add(entry.string(), entry);
      }
      for (const Yaml& output : entry.items) {
        add(output.key, output);
        for (const Yaml& options : output.is_list() ? output.items : std::vector{output}) {
          note_output_options(output.key, options, stage);
        }
      }
    }
  }

  void note_output_options(const std::string& path, const Yaml& options, DvcStage& stage) {
    draft_.note_other_keys(options, {"cache", "persist"});
    if (!options["cache"].boolean(true)) {
      draft_.note(
          options["cache"].location,
          fmt::format("{} is cached like any output, and appears in mlbuild-out, not where git has it",
                      quote(path)));
    }
    if (options["persist"].boolean(false)) {
      stage.blockers.push_back(
          {options["persist"].location,
           fmt::format("{} does not persist between runs; to resume work, use `checkpoint`", quote(path))});
    }
  }

  Draft& draft_;
  DvcVariables globals_;
  DvcPipeline pipeline_;
};

}  // namespace

DvcPipeline read_dvc_pipeline(const Yaml& file, const Project& project, Draft& draft) {
  return PipelineReader(project, draft).read(file);
}

}  // namespace mlbuild::import
