#include <fmt/format.h>

#include <algorithm>

#include "base/path.h"
#include "graph/label.h"
#include "graph/shell_script.h"
#include "import/azure_jobs.h"
#include "import/formats.h"
#include "import/script.h"

namespace mlbuild::import {
namespace {

bool can_set_variable(const std::string& name) {
  return is_name(name) && !contains(name, "-") && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         !name.starts_with("MLBUILD_") && name != "CUDA_VISIBLE_DEVICES";
}

/// Fills the target of one command job.
class CommandConverter {
 public:
  CommandConverter(const AzureJob& job, const Project& project, Draft& draft)
      : job_(job), target_(*job.target), project_(project), draft_(draft) {}

  void run(AzureEnvironments& environments) {
    target_.description = job_.setting("description").string_or(job_.setting("display_name").string_or(""));
    for (const std::string& name : job_.ports("inputs")) {
      add_input(name);
    }
    add_command(add_code());
    add_blockers();
    add_variables(job_.use.node["environment_variables"]);
    add_variables(job_.definition.node["environment_variables"]);
    if (const Yaml& environment = job_.setting("environment"); !environment.is_null()) {
      const std::string label =
          environments.add(environment, job_.folder_of("environment"), target_.name + "_env");
      if (!label.empty()) {
        target_.settings.emplace_back("environment", Value::of_string(label));
      }
    }
    if (const Yaml& timeout = job_.setting("limits")["timeout"];
        !timeout.is_null() && timeout.count().number() > 0) {
      target_.settings.emplace_back("timeout", Value::of_string(timeout.count().text + "s"));
    }
    if (!job_.setting("is_deterministic").boolean(true)) {
      target_.settings.emplace_back("cache", Value::of_boolean(false));
    }
  }

 private:
  void add_blockers() {
    for (const AzureJob* job = &job_; job != nullptr; job = job->parent) {
      if (job->guess) {
        draft_.block(target_, *job->guess);
      }
    }
    for (const Yaml* count : {&job_.setting("resources")["instance_count"],
                              &job_.setting("distribution")["process_count_per_instance"],
                              &job_.setting("distribution")["worker_count"]}) {
      if (count->string_or("1") != "1") {
        draft_.block(target_, {count->location,
                               "the job runs as several processes, and the target as one; use "
                               "`resources.nodes`, or a launcher such as torchrun"});
      }
    }
  }

  void add_input(const std::string& name) {
    AzureInput input = azure_input(job_, name);
    if (input.kind == AzureInput::Kind::Missing) {
      input = stand_in(name, input);
    } else if (input.kind == AzureInput::Kind::Data && !looks_like_label(input.value.text) &&
               !project_.status(input.value.text).exists()) {
      draft_.note(input.location, quote(input.value.text) + " is not there");
    }
    if (input.kind == AzureInput::Kind::Data) {
      input.value = Value::of_string(target_.inputs.add(name, input.value));
    }
    inputs_["inputs." + name] = input;
  }

  /// Gives the user a place to fill in, and keeps the target out of patterns until then.
  AzureInput stand_in(const std::string& name, const AzureInput& input) {
    const Yaml& port = job_.definition.node["inputs"][name];
    const bool is_literal =
        port.is_map() && contains(Strings{"string", "integer", "number", "boolean"}, port["type"].text);
    const std::string path = "inputs/" + Names().take(name);
    target_.manual = true;
    const std::string text =
        fmt::format("the input {} of {} {}; {}, and remove `manual`", quote(name), target_.name,
                    input.value.text, is_literal ? "set it in `params`" : "put it at " + path);
    if (is_literal) {
      draft_.block(target_, {input.location, text});
    } else {
      draft_.note(input.location, text);
    }
    return {is_literal ? AzureInput::Kind::Literal : AzureInput::Kind::Data,
            Value::of_string(is_literal ? "TODO" : path), input.location};
  }

  /// Returns the folder that the command runs in.
  std::string add_code() {
    const Yaml& code = job_.setting("code");
    if (code.is_null()) {
      return {};
    }
    const std::string path = azure_path(code, job_.folder_of("code"));
    if (is_azure_asset(code.text) || path.starts_with('/')) {
      draft_.block(target_, {code.location,
                             fmt::format("the code at {} is outside the project; copy it here, list it in "
                                         "`srcs`, and remove `manual`",
                                         quote(code.text))});
      target_.manual = true;
      return {};
    }
    const FileStatus status = project_.status(path);
    if (!status.exists()) {
      draft_.note(code.location, quote(code.text) + " is not there");
    }
    if (project_.status(join_path(path, ".amlignore")).exists()) {
      draft_.note(code.location, ".amlignore is not applied; leave files out with \"!pattern\" in `srcs`");
    }
    target_.add_source(path);
    return status.is_file() ? std::string(parent_path(path)) : path;
  }

  bool can_be_output(const std::string& path) const {
    const auto holds_it = [&](const auto& output) {
      return is_within(path, normal_path(output.second.text));
    };
    return !leaves_folder(path) && !contains(path, "${{") &&
           std::ranges::none_of(target_.outputs.entries(), holds_it);
  }

  void add_command(const std::string& folder) {
    const Yaml& command = job_.definition.node.required("command");
    const std::string text = joined_lines(with_optional_parts(command));
    if (text.empty()) {
      throw command.error("is empty");
    }
    // Azure ML keeps whatever a job leaves in ./outputs.
    const bool keeps_folder =
        job_.outputs.empty() || contains(text, "./outputs") || contains(text, "outputs/");
    const std::string kept = join_path(folder, "outputs");
    Script script;
    if (keeps_folder) {
      script.add_code("mkdir -p " + path_word(kept) + "\n");
      if (!target_.srcs.empty() && project_.status(kept).exists()) {
        target_.srcs.push_back("!" + kept);
      }
    }
    script.add_command(with_expressions(text, command), folder);
    if (keeps_folder && can_be_output(kept)) {
      target_.outputs.add("outputs", Value::of_string(kept + "/"));
    } else if (keeps_folder) {
      script.add_move(kept, target_.outputs.add("outputs", Value::of_string("outputs/")));
    }
    target_.command = script.command_for(target_, draft_);
  }

  /// A folded block keeps the line ends around its more indented lines, which were meant as arguments.
  /// A here-document's lines are not.
  static std::string joined_lines(std::string_view text) {
    if (contains(text, "<<")) {
      return std::string(trim(text));
    }
    std::string joined;
    for (const std::string_view line : split(text, '\n')) {
      if (!trim(line).empty()) {
        const bool continues = trim(line).starts_with("--") && !joined.ends_with('\\');
        joined += continues ? " " + std::string(trim(line)) : "\n" + std::string(line);
      }
    }
    return std::string(trim(joined));
  }

  /// Keeps each `$[[ ... ]]` only if the inputs that it names have values.
  std::string with_optional_parts(const Yaml& command) const {
    std::string text = command.string();
    for (size_t start = text.find("$[["); start != std::string::npos; start = text.find("$[[", start)) {
      const size_t end = text.find("]]", start);
      if (end == std::string::npos) {
        throw command.error("has a $[[ that is never closed");
      }
      const std::string part = text.substr(start + 3, end - start - 3);
      const bool lacks_value = std::ranges::any_of(find_placeholders(part), [&](const Placeholder& found) {
        const AzureInput* input = input_named(found.name);
        return input != nullptr && input->kind == AzureInput::Kind::Absent;
      });
      text.replace(start, end + 2 - start, lacks_value ? "" : part);
    }
    return text;
  }

  const AzureInput* input_named(std::string_view expression) const {
    const auto found = inputs_.find(std::string(expression));
    return found == inputs_.end() ? nullptr : &found->second;
  }

  Script with_expressions(std::string_view text, const Yaml& node) const {
    Script script;
    size_t copied = 0;
    for (const Placeholder& found : find_placeholders(text)) {
      script.add_code(text.substr(copied, found.start - copied));
      copied = found.end;
      const std::string name(found.name.substr(found.name.find('.') + 1));
      if (const AzureInput* input = input_named(found.name)) {
        if (input->kind == AzureInput::Kind::Data) {
          script.add_placeholder("inputs." + input->value.text);
        } else {
          script.add_value(name, input->value, input->location);
        }
      } else if (found.name.starts_with("outputs.") && job_.outputs.contains(name)) {
        script.add_placeholder("outputs." + job_.outputs.at(name));
      } else if (found.name.starts_with("inputs.") || found.name.starts_with("outputs.")) {
        throw node.error(fmt::format("uses {}, which the job does not declare", quote(found.name)),
                         spelling_hint(name, job_.ports(found.name.substr(0, found.name.find('.')))));
      } else {
        const std::string_view whole = text.substr(found.start, found.end - found.start);
        draft_.block(target_, {node.location,
                               fmt::format("the expression {} has no value here; give it one in `params`",
                                           quote(found.name))});
        script.add_value("expression", list_of({Value::of_string(std::string(whole))}), node.location);
      }
    }
    script.add_code(text.substr(copied));
    return script;
  }

  void add_variables(const Yaml& variables) {
    for (const Yaml& variable : variables.map()) {
      if (!can_set_variable(variable.key)) {
        draft_.block(target_, {variable.location,
                               fmt::format("a target cannot set the variable {}; {}", quote(variable.key),
                                           variable.key == "CUDA_VISIBLE_DEVICES"
                                               ? "ask for GPUs in `resources`"
                                               : "set it in the command, with `env`")});
      } else if (std::ranges::count(target_.env, variable.key, &Entries::value_type::first) == 0) {
        const Script value = with_expressions(variable.string_or(""), variable);
        target_.env.emplace_back(variable.key, Value::of_string(value.variable_for(target_)));
      }
    }
  }

  const AzureJob& job_;
  DraftTarget& target_;
  const Project& project_;
  Draft& draft_;
  /// By expression, such as inputs.x. For data, the value is the name of the target's input.
  std::map<std::string, AzureInput> inputs_;
};

void convert(const AzureJob& job, const Project& project, AzureEnvironments& environments, Draft& draft) {
  if (job.target != nullptr) {
    CommandConverter(job, project, draft).run(environments);
  }
  for (const AzureJob& child : job.children) {
    convert(child, project, environments, draft);
  }
}

}  // namespace

Draft import_azure_job(const Yaml& file, const Project& project, const std::string& name) {
  Draft draft;
  AzureJob root;
  root.name = file["name"].string_or(name);
  read_azure_jobs(root, file, project, draft);
  draft.format = root.children.empty() ? "an Azure ML command" : "an Azure ML pipeline";
  AzureEnvironments environments(project, draft);
  convert(root, project, environments, draft);
  return draft;
}

}  // namespace mlbuild::import
