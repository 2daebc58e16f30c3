#include "workspace/declarations/declaration.h"

#include <fmt/format.h>

#include <array>

#include "base/path.h"
#include "base/units.h"
#include "graph/flags.h"
#include "metrics/scrape.h"
#include "workspace/declarations/environment_declaration.h"
#include "workspace/settings/hub_address.h"
#include "workspace/toml_file.h"

namespace mlbuild {
namespace {

/// What a key's reader works on.
struct Reading {
  const Setting& setting;
  std::string_view package;
  Target& target;
  std::vector<Named<Value>>& matrix;
  std::vector<ParamsEntry>& params_from;
};

void read_command(const Reading& in) {
  Command& command = in.target.command;
  command.location = in.setting.location();
  command.is_script = !in.setting.node().is_array();
  if (command.is_script && !in.setting.node().is_string()) {
    throw in.setting.wrong_type("a string or an array of strings");
  }
  command.words = command.is_script ? Strings{in.setting.string()} : in.setting.strings();
  if (command.words.empty() || trim(command.words[0]).empty()) {
    throw in.setting.error("is empty");
  }
}

void read_patterns(const Reading& in, std::vector<SourcePattern>& patterns) {
  for (const toml::node& node : in.setting.array()) {
    const Setting item = in.setting.part(node);
    const std::string text = item.string();
    const bool excludes = text.starts_with('!');
    const std::string_view path = std::string_view(text).substr(excludes ? 1 : 0);
    SourcePattern pattern{resolve_path(path, in.package), excludes, item.location()};
    if (path.empty()) {
      throw item.error("has an empty path");
    }
    if (looks_like_label(path) || leaves_folder(pattern.path)) {
      throw item.error(
          fmt::format("takes files of the workspace, and {} is not one", quote(text)),
          fmt::format("write inputs = {{ name = {{ from = {}, at = \"place\" }} }}", quote(text)));
    }
    patterns.push_back(std::move(pattern));
  }
}

void read_may_read(const Reading& in) {
  read_patterns(in, in.target.read_patterns);
  for (const SourcePattern& pattern : in.target.read_patterns) {
    if (!module_of(pattern.path).empty()) {
      throw in.setting.error("takes no files of a module", "list them in srcs");
    }
  }
}

void read_inputs(const Reading& in) {
  for (const auto& [key, entry] : in.setting.entries()) {
    check_name(key.str(), location_of(key), "an input");
    Input input{.name = std::string(key.str())};
    const toml::node* from = &entry.node();
    if (from->is_table()) {
      const toml::table& table = entry.table_of({"from", "at", "signed_by"});
      from = table.get("from");
      if (from == nullptr) {
        throw entry.error("needs `from`, a path or label");
      }
      if (const toml::node* public_key = table.get("signed_by")) {
        input.signed_by = resolve_path(entry.part(*public_key).string(), in.package);
        if (input.signed_by.empty()) {
          throw entry.part(*public_key)
              .error("has a `signed_by` that names no file", "give the path of a public key");
        }
      }
      if (const toml::node* at = table.get("at")) {
        const std::string place = entry.part(*at).string();
        input.at = is_in_home(normal_path(place)) ? normal_path(place) : resolve_path(place, in.package);
        if (input.at.starts_with('/') || is_within(input.at, "../..") || is_within(in.package, input.at) ||
            input.at == "..") {
          throw entry.part(*at).error("has an `at` that is not a free place in the step's folders",
                                      "give a relative path, at most one folder above the workspace's root");
        }
      }
    }
    input.location = location_of(*from);
    set_input_source(input, entry.part(*from).string(), in.package, in.target.label.text());
    put_named(in.target.inputs, std::move(input));
  }
}

void read_outputs(const Reading& in) {
  for (const auto& [key, entry] : in.setting.entries()) {
    check_name(key.str(), location_of(key), "an output");
    const toml::table* table = entry.node().is_table() ? &entry.table_of({"path", "from"}) : nullptr;
    if (table != nullptr && !table->contains("path")) {
      throw entry.error("needs `path`, its name in the target's output folder");
    }
    const std::string text = table != nullptr ? entry.part(*table->get("path")).string() : entry.string();
    Output output{std::string(key.str()), normal_path(text),
                  text.ends_with('/') ? Output::Shape::Folder : Output::Shape::File, entry.location()};
    if (output.path.empty() || leaves_folder(output.path)) {
      throw entry.error(fmt::format("must be a path inside the target's output folder, not {}", quote(text)));
    }
    if (const toml::node* from = table != nullptr ? table->get("from") : nullptr) {
      output.from = normal_path(entry.part(*from).string());
      const std::string place = normal_path(join_path(in.package, output.from));
      if (output.from.starts_with('/') || leaves_folder(place) || is_within(in.package, place)) {
        throw entry.part(*from).error("has a `from` that is not a path or glob inside the workspace");
      }
    }
    if (contains(text + output.from, "${{")) {
      throw entry.error("cannot hold a placeholder", "for one output for each value, use a matrix");
    }
    for (const Output& other : in.target.outputs) {
      if (is_within(output.path, other.path) || is_within(other.path, output.path)) {
        throw entry.error(fmt::format("collides with the output {} at {}", other.name, quote(other.path)));
      }
    }
    put_named(in.target.outputs, std::move(output));
  }
}

void read_params(const Reading& in) {
  for (const auto& [key, node] : in.setting.table()) {
    check_name(is_param_name(key.str()) ? "_" : key.str(), location_of(key), "a param");
    put_named(in.target.params, {std::string(key.str()), in.setting.part(node).value(), location_of(key)});
  }
}

void read_params_from(const Reading& in) {
  for (const toml::node& node : in.setting.array()) {
    const Setting item = in.setting.part(node);
    const std::string text = item.string();
    const std::string file = text.substr(0, text.find('#'));
    ParamsEntry entry{resolve_path(file, in.package), text.substr(std::min(file.size() + 1, text.size())),
                      item.location()};
    if (looks_like_label(file) || leaves_folder(entry.path)) {
      throw item.error(fmt::format("takes files of the workspace, and {} is not one", quote(file)));
    }
    if (!params_format_of(file)) {
      throw item.error(
          fmt::format("takes .yaml, .yml, .json and .toml files, and {} is not one", quote(file)));
    }
    if (text.ends_with('#')) {
      throw item.error(fmt::format("has no key after the # of {}", quote(text)));
    }
    in.params_from.push_back(std::move(entry));
  }
}

/// TOML makes tables of a dotted name without quotes.
void read_axes(const Reading& in, const toml::table& table, const std::string& prefix) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + std::string(key.str());
    check_name(replace_all(name, ".", "_"), location_of(key), "a param");
    if (node.is_table() && !node.as_table()->empty()) {
      read_axes(in, *node.as_table(), name + ".");
      continue;
    }
    const Setting entry = in.setting.part(node, name);
    if (entry.array().empty()) {
      throw entry.error("has no values");
    }
    put_named(in.matrix, {name, entry.value(), location_of(key)});
  }
}

void read_env(const Reading& in) {
  for (const auto& [key, entry] : in.setting.entries()) {
    check_variable_name(key.str(), location_of(key), in.target.label.text());
    const bool scalar = entry.node().is_number() || entry.node().is_boolean();
    put_named(in.target.env,
              {std::string(key.str()), scalar ? entry.value().text : entry.string(), entry.location()});
  }
}

Strings read_variable_names(const Reading& in, bool takes_patterns) {
  Strings names = in.setting.strings();
  for (const std::string& name : names) {
    check_variable_name(takes_patterns ? replace_all(name, "*", "_") : name, in.setting.location(),
                        in.target.label.text());
  }
  sort_unique(names);
  return names;
}

void read_caches(const Reading& in) {
  in.target.caches = in.setting.strings();
  for (const std::string& name : in.target.caches) {
    check_name(name, in.setting.location(), "a cache");
  }
  sort_unique(in.target.caches);
}

void read_tools(const Reading& in) {
  in.target.tools = in.setting.strings();
  sort_unique(in.target.tools);
}

void read_resources(const Reading& in) {
  for (const auto& [key, entry] : in.setting.entries(resource_names())) {
    if (const std::string problem = set_resource(in.target.resources, key.str(), entry.value());
        !problem.empty()) {
      throw entry.error(problem);
    }
  }
}

void read_checkpoint(const Reading& in) {
  in.target.grows.clear();
  ScriptCheckpoint& own = in.target.script_checkpoint = {.location = in.setting.location()};
  if (!in.setting.node().is_table()) {
    in.target.checkpoint = in.setting.boolean();
    return;
  }
  in.target.checkpoint = true;
  const toml::table& table = in.setting.table_of({"grows", "path", "args"});
  if (const toml::node* grows = table.get("grows")) {
    in.target.grows = in.setting.part(*grows, "grows").string();
    in.target.grows_location = location_of(*grows);
  }
  if (const toml::node* node = table.get("path")) {
    const Setting path = in.setting.part(*node, "path");
    own.path = resolve_path(path.string(), in.package);
    if (leaves_folder(own.path) || own.path.starts_with('/') || is_within(in.package, own.path)) {
      throw path.error("must be a file or folder of its own inside the workspace, such as \"run/\"");
    }
    if (contains(own.path, "*") || contains(own.path, "${{")) {
      throw path.error("cannot hold a wildcard or a placeholder", "name the folder above that part");
    }
  }
  if (const toml::node* args = table.get("args")) {
    own.args = in.setting.part(*args, "args").strings();
    if (!own) {
      throw in.setting.error("has `args`, so it needs `path`, where the script saves its checkpoint");
    }
  }
}

void read_each(const Reading& in) {
  Each& each = in.target.each.emplace(Each{"", 1, in.setting.location()});
  if (!in.setting.node().is_table()) {
    each.input = in.setting.string();
    return;
  }
  const toml::table& table = in.setting.table_of({"input", "batch"});
  if (!table.contains("input")) {
    throw in.setting.error("needs `input`, the name of a folder among its inputs");
  }
  each.input = in.setting.part(*table.get("input"), "input").string();
  if (const toml::node* batch = table.get("batch")) {
    each.batch = in.setting.part(*batch, "batch").integer(1);
  }
}

void read_expect(const Reading& in) {
  for (const auto& [key, entry] : in.setting.entries()) {
    const std::optional<Gate> gate = entry.node().is_string() ? Gate::parse(entry.string()) : std::nullopt;
    if (!gate) {
      throw entry.error("must be a comparison such as \">= 0.84\"", "the signs are <, <=, >, >=, == and !=");
    }
    put_named(in.target.expect, {std::string(key.str()), *gate, entry.location()});
  }
}

void read_scrape(const Reading& in) {
  for (const auto& [key, entry] : in.setting.entries()) {
    if (const std::string problem = scrape_pattern_problem(entry.string()); !problem.empty()) {
      throw entry.error(problem);
    }
    put_named(in.target.scrape, {std::string(key.str()), entry.string(), entry.location()});
  }
}

void read_timeout(const Reading& in) {
  in.target.timeout = parse_duration(in.setting.value().text).value_or(0);
  if (in.target.timeout <= 0) {
    throw in.setting.error("must be a duration such as \"90s\" or \"4h\"");
  }
}

using KeyReader = std::pair<std::string_view, void (*)(const Reading&)>;

constexpr std::array kReaders{
    KeyReader{"command", read_command},
    KeyReader{"srcs", [](const Reading& in) { read_patterns(in, in.target.source_patterns); }},
    KeyReader{"may_read", read_may_read},
    KeyReader{"inputs", read_inputs},
    KeyReader{"outputs", read_outputs},
    KeyReader{"params", read_params},
    KeyReader{"params_from", read_params_from},
    KeyReader{"env", read_env},
    KeyReader{"pass_env", [](const Reading& in) { in.target.pass_env = read_variable_names(in, true); }},
    KeyReader{"secrets", [](const Reading& in) { in.target.secrets = read_variable_names(in, false); }},
    KeyReader{"tools", read_tools},
    KeyReader{"environment", [](const Reading& in) { read_environment(in.setting, in.package, in.target); }},
    KeyReader{"resources", read_resources},
    KeyReader{"network", [](const Reading& in) { in.target.network = in.setting.boolean(); }},
    KeyReader{"caches", read_caches},
    KeyReader{"matrix", [](const Reading& in) { read_axes(in, in.setting.table(), ""); }},
    KeyReader{"each", read_each},
    KeyReader{"checkpoint", read_checkpoint},
    KeyReader{"expect", read_expect},
    KeyReader{"scrape", read_scrape},
    KeyReader{"timeout", read_timeout},
    KeyReader{"retries", [](const Reading& in) { in.target.retries = in.setting.integer(0); }},
    KeyReader{"cache", [](const Reading& in) { in.target.cache = in.setting.boolean(); }},
    KeyReader{"manual", [](const Reading& in) { in.target.manual = in.setting.boolean(); }},
    KeyReader{"copy_back", [](const Reading& in) { in.target.copy_back = in.setting.boolean(); }},
    KeyReader{"verbatim", [](const Reading& in) { in.target.verbatim = in.setting.boolean(); }},
    KeyReader{"executor", [](const Reading& in) { in.target.executor = in.setting.string(); }},
    KeyReader{"description", [](const Reading& in) { in.target.description = in.setting.string(); }},
};

}  // namespace

std::string resolve_path(std::string_view text, std::string_view package) {
  if (starts_at_a_root(text)) {
    return normal_path(from_root(text, package));
  }
  return path_from(package, text);
}

const Strings& declaration_keys() {
  static const Strings keys =
      transformed(kReaders, [](const KeyReader& key) { return std::string(key.first); });
  return keys;
}

bool apply_key(std::string_view key, const Setting& setting, std::string_view package,
               Declaration& declaration) {
  const auto* const reader = std::ranges::find(kReaders, key, &KeyReader::first);
  if (reader != kReaders.end()) {
    reader->second({setting, package, declaration.target, declaration.matrix, declaration.params_from});
  }
  return reader != kReaders.end();
}

void set_input_source(Input& input, const std::string& text, std::string_view package,
                      std::string_view owner) {
  const auto refuse = [&](std::string_view problem, std::string hint) {
    return declaration_error(input.location,
                             fmt::format("{}: input {} is {}, {}", owner, input.name, quote(text), problem),
                             std::move(hint));
  };
  input.absent = false;
  input.label.reset();
  input.path.clear();
  if (text.empty()) {
    throw refuse("which names nothing", "give a path or a label");
  }
  input.address = text.starts_with("hf://") || is_bucket_url(text) ? text : "";
  input.registered = text.starts_with("registry:") ? text.substr(text.find(':') + 1) : "";
  if (text.starts_with("registry:")) {
    const size_t at = input.registered.find('@');
    if (at == std::string::npos || !is_name(input.registered.substr(0, at)) ||
        !is_name(input.registered.substr(at + 1))) {
      throw refuse("which is not a registered version",
                   "one looks like registry:NAME@3, or registry:NAME@production");
    }
  } else if (is_bucket_url(text)) {
    if (!text.ends_with('/') || contains(text, ":///") ||
        split(text, '/').size() < (text.starts_with("az:") ? 3 : 2)) {
      throw refuse(
          "which is not a folder of a bucket",
          "one looks like s3://bucket/prefix/, gs://bucket/prefix/ or az://account/container/prefix/; for "
          "one object, use the rule fetch");
    }
  } else if (text.starts_with("hf://")) {
    if (!HubAddress::parse(text)) {
      throw refuse("which is not a Hugging Face repository",
                   "one looks like hf://org/name, or hf://org/name@revision/file");
    }
  } else if (looks_like_label(text)) {
    input.label = parse_label(text, package);
    if (!input.label) {
      throw refuse("which is not a label", "a label looks like //package:name, :name or :name#output");
    }
  } else {
    input.path = resolve_path(text, package);
  }
}

const Strings& resource_names() {
  static const Strings names{"cpus", "gpus", "memory", "nodes"};
  return names;
}

std::string set_resource(Resources& resources, std::string_view name, const Value& value) {
  constexpr double kMost = 1'000'000;
  const bool is_count = value.type == Value::Type::Integer && value.number() >= 0 && value.number() <= kMost;
  const int count = is_count ? static_cast<int>(value.number()) : 0;
  if (name == "cpus") {
    resources.cpus = value.text == "all"    ? Resources::kAllCpus
                     : value.text == "auto" ? Resources::kAutoCpus
                                            : count;
    return resources.cpus != 0 ? "" : "must be a count from 1, \"auto\" or \"all\"";
  }
  if (name == "nodes") {
    constexpr int kMostNodes = 1000;
    resources.nodes = count;
    return count > 0 && count <= kMostNodes ? "" : "must be a count from 1 to 1000";
  }
  if (name == "gpus") {
    resources.gpus = value.text == "auto" ? Resources::kGpuIfAny : count;
    return is_count || value.text == "auto" ? "" : "must be a count, or \"auto\"";
  }
  const std::optional<uint64_t> bytes = value.is_number() ? std::nullopt : parse_size(value.text);
  resources.memory = bytes.value_or(0);
  return bytes ? "" : "must be a size such as \"4G\"";
}

void check_variable_name(std::string_view name, const Location& location, std::string_view owner) {
  if (!is_name(name) || contains(name, "-") || std::isdigit(name[0]) != 0) {
    throw declaration_error(location, fmt::format("{}: {} cannot name a variable", owner, quote(name)),
                            "use letters, digits and _");
  }
  const Strings reserved{"MLBUILD_PARAMS", "MLBUILD_METRICS", "MLBUILD_CHECKPOINT", "MLBUILD_CPUS",
                         "CUDA_VISIBLE_DEVICES"};
  if (contains(reserved, name)) {
    throw declaration_error(location, fmt::format("{}: mlbuild sets {} itself", owner, name),
                            name.starts_with("CUDA") ? "ask for GPUs with resources = { gpus = 1 }" : "");
  }
}

void check_name(std::string_view name, const Location& location, std::string_view what) {
  constexpr size_t kLongest = 200;
  if (!is_name(name) || name.size() > kLongest) {
    throw declaration_error(location, fmt::format("{} cannot name {}", quote(name.substr(0, kLongest)), what),
                            fmt::format("use up to {} letters, digits, _ and -", kLongest));
  }
}

}  // namespace mlbuild
