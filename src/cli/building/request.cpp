#include "cli/building/request.h"

#include <fmt/format.h>

#include <set>

#include "action/credentials.h"
#include "base/first_few.h"
#include "graph/sweep_plan.h"

namespace mlbuild::cli {
namespace {

/// With no pattern before `--`, what follows it is patterns.
Strings flags_for_command(const Arguments& arguments) {
  const Strings& operands = arguments.operands;
  const Strings flags(operands.end() - static_cast<ptrdiff_t>(arguments.trailing), operands.end());
  return flags.size() < operands.size() || (!flags.empty() && flags[0].starts_with('-')) ? flags : Strings();
}

/// By key, the targets that it can be set on. The members of a matrix count as one.
std::map<std::string, std::set<Label>> settable_keys(const Graph& graph, PackageSet& packages) {
  std::map<std::string, std::set<Label>> owners;
  const auto add = [&](const Label& member) {
    const DeclaredTarget& declared = packages.find(member, {})[0];
    const Label label{member.package, std::string(member.declared_name())};
    for (const std::string& name : settable_params(declared.target, declared.rule)) {
      owners[name].insert(label);
      owners["params." + name].insert(label);
    }
    for (const Input& input : declared.target.sweep ? std::vector<Input>() : declared.target.inputs) {
      owners["inputs." + input.name].insert(label);
    }
  };
  for (const Target* target : graph.targets) {
    if (target->kind == Target::Kind::Command || target->sweep) {
      add(target->label);
    }
    if (target->sweep) {
      add(target->sweep->trial.label);
    }
  }
  return owners;
}

Error without_owner(const Override& given, Strings keys, const Graph& graph) {
  const std::string label =
      graph.requested.empty() ? "LABEL" : graph.targets[graph.requested[0]]->label.text();
  if (given.key.starts_with("env.") || given.key.starts_with("resources.")) {
    return given.error("only a param or an input can be set without a label",
                       fmt::format("for example: {}.{}=...", printable(label), printable(given.key)));
  }
  for (const Target* target : graph.targets) {
    if (const std::string start = std::string(target->label.declared_name()) + ".";
        given.key.starts_with(start)) {
      return given.error(
          "a label starts with : or //",
          fmt::format("did you mean //{}:{}?", printable(target->label.package), printable(given.key)));
    }
  }
  const bool is_input = given.key.starts_with("inputs.");
  std::erase_if(keys, [&](const std::string& key) {
    return key.starts_with("params.") || key.starts_with("inputs.") != is_input;
  });
  const std::string near = spelling_hint(given.key, keys);
  return given.error(
      fmt::format("no target of this request has {}{}", is_input ? "" : "the param ", quote(given.key)),
      is_input || !near.empty()
          ? choice_hint(given.key, keys)
          : fmt::format("to add a flag to a command, name its target and end with: -- --{} VALUE",
                        printable(given.key)));
}

}  // namespace

std::vector<Pattern> patterns_of(const Arguments& arguments, const Workspace& workspace) {
  Strings operands = arguments.operands;
  operands.resize(operands.size() - flags_for_command(arguments).size());
  return transformed(operands.empty() ? Strings{"//..."} : operands,
                     std::bind_front(&Workspace::parse_pattern, &workspace));
}

std::vector<Override> overrides_of(const Arguments& arguments, const Workspace& workspace,
                                   std::vector<Pattern> request) {
  request = request.empty() ? patterns_of(arguments, workspace) : request;
  std::vector<Override> overrides;
  if (const Strings flags = flags_for_command(arguments); !flags.empty()) {
    if (request.size() != 1 || request[0].scope != Pattern::Scope::Target) {
      throw usage_error("flags after `--` go to one target's command, so name that target alone",
                        "for example: mlbuild :train -- --lr 0.3");
    }
    const Label& named = request[0].label;
    overrides.push_back({.text = "-- " + join(transformed(Masker().words(flags), shell_word), " "),
                         .label = {named.package, std::string(named.declared_name())},
                         .flags = flags});
  }
  for (const std::string& text : arguments.values("--set")) {
    overrides.push_back(Override::parse("--set", text, workspace));
  }
  add_labels(overrides, request, workspace);
  return overrides;
}

void add_labels(std::vector<Override>& overrides, const std::vector<Pattern>& request,
                const Workspace& workspace) {
  std::vector<Override> labelled = overrides;
  if (std::erase_if(labelled, [](const Override& given) { return given.label.name.empty(); }) == 0) {
    return;
  }
  PackageSet packages(workspace, labelled);
  const Graph graph = load_graph(workspace, packages, request, LoadPurpose::Overview);
  const std::map<std::string, std::set<Label>> owners = settable_keys(graph, packages);
  for (Override& given : overrides) {
    if (!given.label.name.empty()) {
      continue;
    }
    if (!owners.contains(given.key)) {
      throw without_owner(given, transformed(owners, [](const auto& entry) { return entry.first; }), graph);
    }
    const Strings labels = transformed(owners.at(given.key), &Label::text);
    if (labels.size() > 1) {
      throw given.error(
          fmt::format("several targets have {}: {}", quote(given.key), printable(first_few(labels))),
          fmt::format("say which, as in {}.{}=...", printable(labels[0]), printable(given.key)));
    }
    given.label = *owners.at(given.key).begin();
  }
}

Lockfile::Mode pin_mode_of(const Arguments& arguments) {
  if (arguments.has("--locked")) {
    return Lockfile::Mode::Locked;
  }
  return arguments.has("--dry-run") ? Lockfile::Mode::Look : Lockfile::Mode::Extend;
}

}  // namespace mlbuild::cli
