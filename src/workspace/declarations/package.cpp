#include "workspace/declarations/package.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "base/encoding.h"
#include "base/path.h"
#include "graph/command.h"
#include "graph/flags.h"
#include "graph/placeholder_check.h"
#include "os/libraries/sha256.h"
#include "workspace/declarations/environment_declaration.h"
#include "workspace/declarations/notebook.h"
#include "workspace/glob.h"
#include "workspace/params/params_declaration.h"
#include "workspace/toml_file.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {
namespace {

constexpr size_t kLargestMatrix = 100'000;
constexpr size_t kLongestMember = 200;

void read_target(const toml::table& table, const Rule* rule, Declaration& declaration) {
  const std::string label = declaration.target.label.text();
  for (const auto& [key, node] : table) {
    if (rule != nullptr && (key == "command" || (key == "outputs" && !rule->is_notebook()))) {
      throw declaration_error(location_of(key), fmt::format("{} cannot replace the {} of its rule {}", label,
                                                            key.str(), rule->name));
    }
    if (declaration.target.kind == Target::Kind::Sweep && contains(declaration_keys(), key.str()) &&
        !contains(Strings{"params", "expect", "scrape", "manual", "description", "executor", "matrix"},
                  key.str())) {
      throw declaration_error(location_of(key),
                              fmt::format("{} is a sweep, which has no {} of its own", label, key.str()),
                              "set that on the target that it varies");
    }
    if (key != "rule" &&
        !apply_key(key.str(), {node, label, key.str()}, declaration.target.label.package, declaration)) {
      Strings known = declaration_keys();
      known.emplace_back("rule");
      throw declaration_error(location_of(key),
                              fmt::format("{} has the unknown key {}", label, quote(key.str())),
                              choice_hint(key.str(), known));
    }
  }
}

/// Gives the floats of `params` and `matrix` the spelling that they have in the file's `lines`.
void keep_spellings(const toml::table& table, const Strings& lines, Declaration& declaration) {
  for (const auto& [key, list] :
       {std::pair("params", &declaration.target.params), {"matrix", &declaration.matrix}}) {
    const toml::table* entries = table.get_as<toml::table>(key);
    for (Named<Value>& entry : *list) {
      const toml::node* node = entries == nullptr              ? nullptr
                               : entries->contains(entry.name) ? entries->get(entry.name)
                                                               : entries->at_path(entry.name).node();
      if (node != nullptr) {
        keep_spelling(entry.value, *node, lines);
      }
    }
  }
}

/// A value as part of a label and of a folder's name.
std::string member_text(const Value& value) {
  std::string text;
  for (const char letter : value.word()) {
    const bool plain = is_name({&letter, 1}) || letter == '.' || letter == '+';
    text += plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return text;
}

size_t matrix_size(const Declaration& declaration) {
  size_t count = 1;
  for (const Named<Value>& axis : declaration.matrix) {
    count *= axis.value.items.size();
    if (count > kLargestMatrix) {
      throw declaration_error(axis.location,
                              fmt::format("{} has a matrix of more than {} targets, which is the limit",
                                          declaration.target.label.text(), kLargestMatrix));
    }
  }
  return count;
}

std::vector<Target> expand_matrix(const Declaration& declaration, size_t count) {
  const Target& base = declaration.target;
  std::vector<Target> members(count, base);
  Strings names;
  for (size_t index = 0; index < count; ++index) {
    Strings settings;
    size_t stride = count;
    for (const Named<Value>& axis : declaration.matrix) {
      stride /= axis.value.items.size();
      const Value& value = axis.value.items[index / stride % axis.value.items.size()];
      if (const std::string problem = lost_spelling(value, find_named(base.params, axis.name));
          !problem.empty()) {
        throw base.error(axis.location, fmt::format("matrix.{} {}", axis.name, problem));
      }
      put_named(members[index].params, {axis.name, value, axis.location});
      settings.push_back(axis.name + "=" + member_text(value));
    }
    std::string name = join(settings, ",");
    if (name.size() > kLongestMember) {
      name = name.substr(0, kLongestMember) + "~" + Digest::of(name).hex();
    }
    members[index].label.name += "[" + name + "]";
    names.push_back(std::move(name));
  }
  sort_unique(names);
  if (names.size() != count) {
    throw declaration_error(declaration.matrix[0].location,
                            base.label.text() + " has a value twice in its matrix");
  }
  return members;
}

void check_variables(const Target& target) {
  for (const std::string& name : target.secrets) {
    if (contains(target.pass_env, name) || find_named(target.env, name) != nullptr) {
      throw declaration_error(
          target.location,
          fmt::format("{} has {} both as a secret and as a plain variable", target.label.text(), name));
    }
  }
}

void check_each(const Target& target) {
  const auto refuse = [&](const Location& location, std::string_view problem, std::string hint) {
    return declaration_error(location, fmt::format("{} has `each`, {}", target.label.text(), problem),
                             std::move(hint));
  };
  const Each& each = target.each.value();
  if (const Input* input = find_named(target.inputs, each.input); input == nullptr || input->absent) {
    throw refuse(each.location, "but no input " + quote(each.input),
                 target.inputs.empty() ? "it names one of the target's inputs"
                                       : choice_hint(each.input, names_of(target.inputs)));
  }
  for (const Output& output : target.outputs) {
    if (output.shape != Output::Shape::Folder) {
      throw refuse(output.location, fmt::format("so its output {} must be a folder", output.name),
                   "end its path with /, and have each share write files of other names");
    }
  }
  if (!target.expect.empty() || !target.scrape.empty()) {
    throw refuse(each.location, "so it has no metrics for `expect` or `scrape`",
                 "put them on a step that gathers its outputs");
  }
}

/// Checks the params of a `fetch` target, and gives its output the name and shape that they imply.
void interpret_fetch(Target& target) {
  Named<Value>* packed = find_named(target.params, "sha256");
  Named<Value>* unpacked = find_named(target.params, "unpacked_sha256");
  if (packed == nullptr && unpacked == nullptr) {
    throw target.error(target.location, "fetch needs the param sha256, or unpacked_sha256",
                       "if you do not know it, give 64 zeros: the error will show the right one");
  }
  for (Named<Value>* checksum : {packed, unpacked}) {
    if (checksum == nullptr) {
      continue;
    }
    std::string& hex = checksum->value.text;
    hex = lowercase(trim(hex));
    if (!is_sha256(hex)) {
      throw target.error(checksum->location, checksum->name + " must be 64 hexadecimal digits");
    }
  }

  if (const Named<Value>* urls = find_named(target.params, "urls")) {
    if (urls->value.items.empty()) {
      throw target.error(urls->location, "urls is empty");
    }
    for (const Value& url : urls->value.items) {
      if (!contains(Strings{"https://", "http://", "file://", "s3://", "gs://"},
                    url.text.substr(0, url.text.find(':') + 3))) {
        throw target.error(urls->location, quote(url.text) + " is not an https, http, file, s3 or gs URL");
      }
    }
  }

  const Named<Value>& name = *find_named(target.params, "name");
  const std::string& path = name.value.text;
  if (path.empty() || path != file_name(normal_path(path)) || path == ".." ||
      path.find('\0') != std::string::npos) {
    throw target.error(name.location, "name must be a file's name, without a folder");
  }
  Value& unpack = find_named(target.params, "unpack")->value;
  if (unpacked != nullptr) {
    unpack = Value::of_boolean(true);
  }
  target.outputs.at(0).path = path;
  target.outputs.at(0).shape = unpack.text == "true" ? Output::Shape::Either : Output::Shape::File;
}

void check_script_checkpoint(const Target& target) {
  const ScriptCheckpoint& own = target.script_checkpoint;
  if (!own.args.empty() && !place_for_arguments(target.command) && !contains(target.command.words[0], "$@")) {
    throw target.error(own.location,
                       "its command starts several programs, and checkpoint.args could go to any",
                       "write \"$@\" in the command where they belong");
  }
}

void check_copy_back(const Target& target) {
  if (!target.label.member().empty()) {
    throw target.error(target.location, "the members of a matrix would copy back to the same place",
                       "remove copy_back, and try other values with --grid");
  }
  for (const Output& output : target.outputs) {
    const auto takes_it = [&](const SourcePattern& pattern) {
      return glob_reach(pattern.path, output.place_from(target.package())) == GlobReach::Whole;
    };
    const auto last = std::find_if(target.source_patterns.rbegin(), target.source_patterns.rend(), takes_it);
    if (last != target.source_patterns.rend() && !last->excludes) {
      throw target.error(
          last->location,
          fmt::format("with copy_back, output {} would become one of its own sources", output.name),
          "add " + quote("!" + (output.from.empty() ? output.path : output.from)) + " to srcs");
    }
  }
}

void check_target(Target& target, const Rule* rule, const Workspace& workspace) {
  propagate_overrides(target);
  if (rule != nullptr) {
    rule->conform(target);
  } else if (target.command.words.empty()) {
    throw declaration_error(target.location, target.label.text() + " needs a command or a rule");
  }
  if (target.kind == Target::Kind::Fetch) {
    interpret_fetch(target);
  } else if (target.kind == Target::Kind::Environment) {
    interpret_environment(target);
  } else if (rule != nullptr && rule->is_notebook()) {
    interpret_notebook(target);
  }
  const Named<Value>* grown = find_named(target.params, target.grows);
  if (!target.grows.empty() && (grown == nullptr || !grown->value.is_number())) {
    throw target.error(
        target.grows_location,
        fmt::format("checkpoint.grows is {}, which is not a param with a number", quote(target.grows)),
        spelling_hint(target.grows, names_of(target.params)));
  }
  if (target.each) {
    check_each(target);
  }
  check_script_checkpoint(target);
  if (target.copy_back) {
    check_copy_back(target);
  }
  check_variables(target);
  check_placeholders(target);
  if (!target.executor.empty() && target.executor != "local" &&
      find_named(workspace.executors, target.executor) == nullptr) {
    throw target.error(target.location, "workspace.toml has no executor " + quote(target.executor),
                       choice_hint(target.executor, names_of(workspace.executors)));
  }
}

std::string_view declared_name_of(const DeclaredTarget& entry) {
  return entry.target.label.declared_name();
}

}  // namespace

std::span<DeclaredTarget> Package::find(const Label& label) {
  const auto found = std::ranges::equal_range(targets, label.declared_name(), {}, declared_name_of);
  const std::span<DeclaredTarget> all(found.begin(), found.end());
  if (label.member().empty()) {
    return all;
  }
  const auto member =
      std::ranges::find(all, label, [](const DeclaredTarget& entry) { return entry.target.label; });
  return {member, member == all.end() ? member : member + 1};
}

RecordedRead Package::surroundings(const std::vector<Override>& overrides) const {
  Strings folders;
  for (const FolderEntry& entry : listing) {
    if (entry.type != FolderEntry::Type::File && !is_never_a_source(entry.name)) {
      folders.push_back(entry.name);
    }
  }
  Strings settings;
  for (const Override& given : overrides) {
    if (given.label.package == path) {
      // A path in a value is taken from the current folder.
      settings.insert(settings.end(),
                      {given.label.name, given.key, given.value, encode(given.flags), current_folder()});
    }
  }
  return {RecordedRead::Kind::Surroundings, path, Digest::of(encode(folders) + encode(settings))};
}

void Package::load(const Workspace& workspace, RuleBook& rules, const std::vector<Override>& overrides) {
  const std::string name = build_file_name(workspace, path);
  const std::string text = WorkspaceReader(workspace, reads).toml_text(join_path(path, "BUILD.toml"), name);
  const toml::table document = parse_toml(text, name);
  const Lazy<Strings> lines([&] { return toml_lines(text, name); });
  reads.push_back(surroundings(overrides));
  targets.reserve(document.size());
  ParamsReader params_reader(workspace);
  for (const auto& [key, node] : document) {
    if (key == "rules") {
      rules.of_package(path);
      continue;
    }
    check_name(key.str(), location_of(key), "a target");
    if (key == "all" || !node.is_table()) {
      throw declaration_error(
          location_of(key), quote(key.str()) + " cannot be a target",
          key == "all" ? "`:all` means every target of a package" : "each target is a [name] table");
    }
    const Label label{path, std::string(key.str())};
    const toml::node* rule_name = node.as_table()->get("rule");
    const Rule* rule = rule_name != nullptr ? &rules.find({*rule_name, label.text(), "rule"}, path) : nullptr;

    Declaration declaration = rule != nullptr ? rule->prototype : Declaration();
    declaration.target.label = label;
    declaration.target.location = location_of(key);
    declaration.target.add_reads(reads);
    read_target(*node.as_table(), rule, declaration);
    if (declaration.target.verbatim) {
      keep_spellings(*node.as_table(), lines.get(), declaration);
    }
    params_reader.add_params(declaration, node.as_table()->get_as<toml::table>("params"));
    for (const Override& given : overrides) {
      if (given.label == label) {
        given.apply(declaration, rule, workspace);
      }
    }

    if (declaration.matrix.empty()) {
      check_target(declaration.target, rule, workspace);
      targets.push_back({std::move(declaration.target), rule});
    } else {
      const size_t size = matrix_size(declaration);
      matrices.push_back({std::move(declaration), rule, size});
    }
  }
}

void Package::expand_matrices(const Workspace& workspace) {
  const auto plain_targets = std::ssize(targets);
  for (const DeclaredMatrix& matrix : matrices) {
    for (Target& member : expand_matrix(matrix.declaration, matrix.size)) {
      check_target(member, matrix.rule, workspace);
      targets.push_back({std::move(member), matrix.rule});
    }
  }
  matrices.clear();
  std::ranges::inplace_merge(targets, targets.begin() + plain_targets, {}, declared_name_of);
}

}  // namespace mlbuild
