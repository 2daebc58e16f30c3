#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/path.h"
#include "import/formats.h"
#include "import/script.h"

namespace mlbuild::import {
namespace {

/// The API takes max_trials as well as maxTrials.
Yaml with_camel_case(Yaml node) {
  for (size_t at = node.key.find('_'); at != std::string::npos && at + 1 < node.key.size();
       at = node.key.find('_', at + 1)) {
    node.key.replace(at, 2, 1, static_cast<char>(std::toupper(static_cast<unsigned char>(node.key[at + 1]))));
  }
  for (Yaml& item : node.items) {
    item = with_camel_case(std::move(item));
  }
  return node;
}

/// One of the API's constants. The first stands for one that is absent or unspecified.
std::string constant(const Yaml& node, const Strings& choices) {
  if (node.is_null() || node.string().ends_with("_UNSPECIFIED")) {
    return choices[0];
  }
  const auto found = std::ranges::find(choices, lowercase(node.text), lowercase);
  if (found == choices.end()) {
    throw node.error("cannot be " + quote(node.text), choice_hint(node.text, choices));
  }
  return *found;
}

class Converter {
 public:
  Converter(const Yaml& input, const Project& project)
      : input_(input),
        tuning_(input["hyperparameters"]),
        project_(project),
        train_(draft_.add_target("train")) {}

  Draft run(const Yaml& file) {
    draft_.format = "an AI Platform training config";
    if (&file != &input_) {
      draft_.note_other_keys(file, {"trainingInput"});
    }
    draft_.note_other_keys(input_, {"hyperparameters", "pythonModule", "args", "jobDir", "masterConfig"});
    draft_.note_other_keys(input_["masterConfig"],
                           {"imageUri", "acceleratorConfig", "containerCommand", "containerArgs"});
    add_program();
    add_machine();
    if (input_.find("hyperparameters") != nullptr) {
      add_sweep();
    }
    train_.command = script_.command_for(train_, draft_);
    return std::move(draft_);
  }

 private:
  void add_program() {
    const Yaml& container = input_["masterConfig"];
    bool takes_folder = !input_["jobDir"].is_null();
    if (container["containerCommand"].list().empty()) {
      takes_folder = add_module() || takes_folder;
    }
    add_arguments(container["containerCommand"]);
    add_arguments(container["containerArgs"]);
    add_arguments(input_["args"]);
    if (takes_folder) {
      script_.add_code(" --job-dir ");
      script_.add_placeholder("outputs." + train_.outputs.add("job", Value::of_string("job/")));
    } else {
      draft_.note(input_.location,
                  "nothing names a job-dir, so train has no outputs; declare what it writes");
    }
  }

  /// Says whether its code knows of --job-dir, which is often given to gcloud rather than in the file.
  bool add_module() {
    const Yaml& given = input_["pythonModule"];
    const std::string name = given.string_or("trainer.task");
    const Location& location = given.is_null() ? input_.location : given.location;
    Strings files = project_.python().of_module(name, "");
    script_.add_code("python3 -m " + shell_word(name));
    if (files.empty()) {
      draft_.note(location,
                  fmt::format("the module {} is not beside this file; mend the `command` and `srcs` "
                              "of train",
                              quote(name)));
      return true;
    }
    if (given.is_null()) {
      draft_.note(location, "the file names no pythonModule, so train runs trainer.task");
    }
    const std::string package = files[0].substr(0, files[0].find('/'));
    train_.add_source(package);
    std::ranges::copy(project_.python().of_files(files, {""}), std::back_inserter(files));
    bool takes_folder = false;
    for (const std::string& file : files) {
      const std::string code = project_.text_of(file);
      takes_folder = takes_folder || contains(code, "job-dir") || contains(code, "job_dir");
      if (!is_within(file, package)) {
        train_.add_source(file);
      }
    }
    return takes_folder;
  }

  void add_arguments(const Yaml& list) {
    for (const Yaml& argument : list.list()) {
      const std::string& word = argument.string();
      script_.add_code(" " + shell_word(word));
      const std::string value = word.substr(word.starts_with('-') ? word.find('=') + 1 : 0);
      const std::string path = normal_path(value);
      if (is_url(value)) {
        draft_.note(argument.location,
                    quote(value) + " is in the cloud; make it an input of train, or set `network = true`");
      } else if (!path.empty() && !path.starts_with('/') && project_.status(path).exists()) {
        train_.add_source(path);
      }
    }
  }

  void add_machine() {
    const Yaml& tier = input_["scaleTier"];
    const Yaml& workers = input_["workerCount"];
    if (tier.text == "STANDARD_1" || tier.text == "PREMIUM_1" || workers.string_or("0") != "0") {
      draft_.block(
          train_,
          {workers.is_null() ? tier.location : workers.location,
           "the job runs on several machines, and the target on one; use `resources.nodes` for more"});
    }
    const Yaml& master = input_["masterConfig"];
    if (const Yaml& image = master["imageUri"]; !image.is_null()) {
      train_.settings.emplace_back("environment", table_of({{"image", Value::of_string(image.string())}}));
    }
    draft_.note_other_keys(master["acceleratorConfig"], {"count"});
    if (const Yaml& count = master["acceleratorConfig"]["count"]; !count.is_null()) {
      train_.settings.emplace_back("resources", table_of({{"gpus", count.count()}}));
    }
  }

  /// Returns the entry for `space`, and the value that the template has when it is built alone.
  std::pair<Value, Value> read_range(const Yaml& param, bool is_whole) {
    const auto bound = [&](std::string_view key) {
      const Yaml& node = param.required(key);
      const double number = node.number().number();
      if (std::abs(number) > 1e14 || (is_whole && number != std::floor(number))) {
        throw node.error(is_whole ? "must be a whole number of up to 14 digits" : "is too large");
      }
      return is_whole ? Value::of_integer(static_cast<int64_t>(number)) : Value::of_float(number);
    };
    const Value low = bound("minValue");
    const Value high = bound("maxValue");
    if (low.number() > high.number()) {
      throw param["minValue"].error("is above maxValue");
    }
    Entries range{{"min", low}, {"max", high}};
    const std::string scale = constant(
        param["scaleType"], {"NONE", "UNIT_LINEAR_SCALE", "UNIT_LOG_SCALE", "UNIT_REVERSE_LOG_SCALE"});
    if (scale == "UNIT_LOG_SCALE") {
      if (low.number() <= 0) {
        throw param["minValue"].error("must be above zero for a log scale");
      }
      range.emplace_back("scale", Value::of_string("log"));
    } else if (scale == "UNIT_REVERSE_LOG_SCALE") {
      // The sweep refuses this scale, at the line to mend.
      range.emplace_back("scale", Value::of_string("reverse_log"));
      draft_.note(param["scaleType"].location,
                  "there is no reverse log scale; the sweep fails until you choose another `scale`");
    }
    return {table_of(range), low};
  }

  std::pair<Value, Value> read_dimension(const Yaml& param) {
    draft_.note_other_keys(param, {"parameterName", "type", "minValue", "maxValue", "scaleType",
                                   "discreteValues", "categoricalValues"});
    const std::string type =
        constant(param.required("type"), {"DOUBLE", "INTEGER", "DISCRETE", "CATEGORICAL"});
    if (type == "DOUBLE" || type == "INTEGER") {
      return read_range(param, type == "INTEGER");
    }
    const Yaml& list = param.required(type == "DISCRETE" ? "discreteValues" : "categoricalValues");
    const std::vector<Value> choices = transformed(list.list(), [&](const Yaml& choice) {
      return type == "DISCRETE" ? choice.number() : Value::of_string(choice.string());
    });
    if (choices.empty()) {
      throw list.error("is empty");
    }
    return {list_of(choices), choices[0]};
  }

  Value read_space() {
    Entries space;
    std::set<std::string> seen;
    const Yaml& params = input_.required("hyperparameters").required("params");
    for (const Yaml& param : params.list()) {
      const Yaml& flag = param.required("parameterName");
      if (!seen.insert(flag.string()).second) {
        throw flag.error("repeats " + quote(flag.text));
      }
      const auto [dimension, first] = read_dimension(param);
      const std::string name = train_.params.add(flag.text, first);
      space.emplace_back(name, dimension);
      script_.add_code(" " + shell_word("--" + flag.text + "="));
      script_.add_placeholder("params." + name);
    }
    if (space.empty()) {
      throw params.error("is empty");
    }
    return table_of(space);
  }

  Value trial_count(std::string_view key, int most) const {
    const Yaml& node = tuning_[key];
    Value count = node.is_null() ? Value::of_integer(1) : node.count();
    if (count.number() < 1 || count.number() > most) {
      throw node.error(fmt::format("must be from 1 to {}", most));
    }
    return count;
  }

  void add_sweep() {
    draft_.note_other_keys(tuning_, {"goal", "params", "maxTrials", "maxParallelTrials", "algorithm",
                                     "hyperparameterMetricTag", "enableTrialEarlyStopping"});
    const Value space = read_space();
    const std::string algorithm =
        constant(tuning_["algorithm"], {"BAYESIAN", "GRID_SEARCH", "RANDOM_SEARCH"});
    const std::string method = algorithm == "BAYESIAN" ? "tpe" : lowercase(split(algorithm, '_')[0]);
    const std::string metric = tuning_["hyperparameterMetricTag"].string_or("training/hptuning/metric");

    DraftTarget& sweep = draft_.add_target("tune");
    sweep.rule = "sweep";
    sweep.params.add("target", Value::of_string(":" + train_.name));
    sweep.params.add("metric", Value::of_string(metric));
    sweep.params.add("goal",
                     Value::of_string(lowercase(constant(tuning_["goal"], {"MAXIMIZE", "MINIMIZE"}))));
    sweep.params.add("method", Value::of_string(method));
    sweep.params.add("max_trials", trial_count("maxTrials", 10'000));
    sweep.params.add("max_parallel", trial_count("maxParallelTrials", 1000));
    if (tuning_["enableTrialEarlyStopping"].boolean(false)) {
      sweep.params.add("early_stopping", Value::of_boolean(true));
    }
    sweep.params.add("space", space);
    if (tuning_["goal"].is_null()) {
      draft_.note(tuning_.location, "there is no goal, so the sweep maximizes its metric");
    }
  }

  const Yaml& input_;
  const Yaml& tuning_;
  const Project& project_;
  Draft draft_;
  DraftTarget& train_;
  Script script_;
};

}  // namespace

Draft import_ai_platform(const Yaml& file, const Project& project) {
  const Yaml job = with_camel_case(file);
  return Converter(job.find("trainingInput") != nullptr ? job.required("trainingInput") : job, project)
      .run(job);
}

}  // namespace mlbuild::import
