#include "lineage/run_versions.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/encoding.h"
#include "graph/flags.h"
#include "lineage/trace.h"

namespace mlbuild {
namespace {

/// Whether a line of a manifest is about the code, other than by naming a file.
bool describes_code(const Manifest::Field& field) {
  static const Strings others{"format",   "param",   "source", "input", "input_name",
                              "resource", "network", "secret", "shares"};
  return !contains(others, field.kind);
}

Strings params_from_file(const RunRecord& record, const std::string& path) {
  Strings names;
  if (record.action) {
    for (const Named<std::string>& param : record.action->param_files) {
      if (param.value == path) {
        names.push_back(param.name);
      }
    }
  }
  return names;
}

/// A flag that only passes the param of its name is one more param, and not other code.
void describe_command(const Action& action, Manifest& rest) {
  Command command = action.command;
  Strings unpassed = names_of(action.params);
  const std::vector<Flag> flags = flags_in(command);
  for (const Flag& flag : std::views::reverse(flags)) {
    if (const std::string placeholder = flag.placeholder();
        !flag.lead.empty() && (placeholder == "params." + flag.name || placeholder == flag.lead)) {
      replace_flag(command, flag, {});
      std::erase(unpassed, flag.name);
    }
  }
  const Strings words = command.is_script
                            ? transformed(split(command.words.at(0), ' '),
                                          [](std::string_view word) { return std::string(word); })
                            : command.words;
  rest.add("command", command.is_script ? "script" : "words", Digest::of(encode(words)).hex());
  rest.add("unpassed", "", Digest::of(encode(unpassed)).hex());
}

using HostStates = std::map<ObservedInput, Digest>;

HostStates states_of(const ObservedInputs& inputs) {
  HostStates states;
  for (const ObservedInput& input : inputs) {
    states[{input.kind, input.name, input.kind == ObservedInput::Kind::Module ? input.detail : ""}] =
        input.state;
  }
  return states;
}

}  // namespace

std::map<std::string, std::string> params_by_name(const std::set<RunParam>& params,
                                                  const std::function<bool(const RunParam&)>& needs_label) {
  std::map<std::string, Strings> values;
  for (const RunParam& param : params) {
    values[needs_label(param) ? param.target + "." + param.name : param.name].push_back(param.json);
  }
  std::map<std::string, std::string> named;
  for (auto& [name, list] : values) {
    sort_unique(list);
    named[name] = list.size() == 1 ? list[0] : "[" + join(list, ", ") + "]";
  }
  return named;
}

std::string target_of(const std::string& label) {
  return label.substr(0, label.find('['));
}

const RunVersions::Origin& RunVersions::of(RunNumber number) {
  // The entry comes first, as a run that stands in for an unknown producer may lead back here.
  const auto [known, is_new] = origins_.try_emplace(number);
  if (is_new) {
    known->second = read(number);
  }
  return known->second;
}

RunVersions::Origin RunVersions::read(RunNumber number) {
  const TracedRun traced = trace_run(lineage_, number);
  const RunRecord& record = traced.run.record;
  const std::string target = target_of(record.label);
  const std::vector<Manifest::Field> fields = Manifest(record.manifest).parse();
  Origin origin;
  // The params of a download only say which bytes it is.
  const auto is_fetch = [](const Manifest::Field& field) {
    return field.kind == "command" && field.name.empty();
  };
  if (std::ranges::any_of(fields, is_fetch)) {
    return origin;
  }

  Manifest rest;
  for (const Manifest::Field& field : fields) {
    if (field.kind == "param" && !contains(over_, field.name)) {
      origin.params.insert({target, field.name, field.value});
    } else if (field.kind == "command" && record.action) {
      describe_command(*record.action, rest);
    } else if (describes_code(field)) {
      rest.add(field.kind, field.name, field.value);
    }
  }
  for (const auto& [name, json] : traced.run.params) {
    if (contains(over_, name)) {
      origin.repeat.insert({target, name, json});
    }
  }
  if (record.action) {
    // These include the variables that an observed step read.
    for (const Named<std::string>& variable : record.action->pass_env) {
      rest.add("variable", variable.name, variable.value);
    }
  }
  for (size_t i = 0; i < record.inputs.size(); ++i) {
    const UsedInput& input = record.inputs[i];
    const Strings names = input.is_source() ? params_from_file(record, input.name) : Strings();
    const Digest version =
        names.empty() ? version_of_input(input, traced.producers[i], origin) : remove_params_(input, names);
    rest.add(input.role, input.name, version.hex());
  }
  rest.add("host", "", std::to_string(host_number(rest.key().digest, record.result.host_inputs)));
  origin.version = rest.key().digest;
  return origin;
}

/// Also gives the reader the producer's params.
Digest RunVersions::version_of_input(const UsedInput& input, RunNumber producer, Origin& reader) {
  if (producer == 0 || names_share(input.origin_for_display())) {
    return input.content.digest;
  }
  const Origin& made = of(producer);
  reader.params.insert(made.params.begin(), made.params.end());
  reader.repeat.insert(made.repeat.begin(), made.repeat.end());
  const std::string output = made.version.hex() + input.origin.substr(input.origin_for_display().size());
  if (!made.repeat.empty()) {
    return Digest::of(output);
  }
  if (made.params.empty()) {
    return input.content.digest;
  }
  // The same bytes are the same data, and other bytes are other data unless params explain them.
  const auto [known, is_new] = input_versions_.try_emplace(input.content.digest);
  if (is_new) {
    Strings recipe{output};
    for (const RunParam& param : made.params) {
      recipe.insert(recipe.end(), {param.target, param.name, param.json});
    }
    known->second =
        Digest::of(encode(Strings{output, std::to_string(inputs_made_[Digest::of(encode(recipe))]++)}));
  }
  return known->second;
}

/// Two runs may use different libraries of one host, so hosts differ only by a file that both used.
size_t RunVersions::host_number(const Digest& rest, const Digest& host_inputs) {
  std::vector<Host>& hosts = hosts_[rest];
  const auto known =
      std::ranges::find_if(hosts, [&](const Host& host) { return host.sets.contains(host_inputs); });
  if (known != hosts.end()) {
    return known - hosts.begin();
  }
  HostStates states = hosts.empty() ? HostStates() : states_of(lineage_.host_inputs(host_inputs));
  for (Host& host : hosts) {
    if (host.states.empty()) {
      host.states = states_of(lineage_.host_inputs(*host.sets.begin()));
    }
    const auto agrees = [&](const auto& entry) {
      const auto other = host.states.find(entry.first);
      return other == host.states.end() || other->second == entry.second;
    };
    if (std::ranges::all_of(states, agrees)) {
      host.states.merge(states);
      host.sets.insert(host_inputs);
      return &host - hosts.data();
    }
  }
  hosts.push_back({{host_inputs}, std::move(states)});
  return hosts.size() - 1;
}

std::map<RunNumber, std::set<RunParam>> upstream_params_of(Lineage& lineage, const RunNumbers& runs) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  std::map<RunNumber, std::set<RunParam>> found;
  const std::string listed = fmt::format("[{}]", fmt::join(runs, ","));
  sqlite::Rows rows = lineage.database().query(
      "WITH RECURSIVE above(start, run) AS (SELECT value, value FROM json_each(?) UNION "
      "SELECT start, number FROM above CROSS JOIN input USING (run) CROSS JOIN run ON id = producer) "
      "SELECT start, label, name, json FROM above CROSS JOIN param USING (run) CROSS JOIN run ON number = "
      "above.run "
      "WHERE start != above.run",
      {listed});
  RunParam param;
  for (RunNumber run = 0; rows.next(run, param.target, param.name, param.json);) {
    param.target = target_of(param.target);
    found[run].insert(param);
  }
  return found;
}

std::map<std::string, RunNumbers> finished_by_target(Lineage& lineage, RunNumbers runs) {
  std::ranges::sort(runs);
  std::map<std::string, RunNumbers> by_target;
  for (const RunNumber run : runs) {
    const auto label = lineage.database().value<std::string>(
        "SELECT label FROM run WHERE number = ? AND status = 'done'", {run});
    if (label && !names_share(*label)) {
      by_target[target_of(*label)].push_back(run);
    }
  }
  return by_target;
}

RunContrasts contrast_runs(Lineage& lineage, RunVersions::ParamsRemover remove_params, RunNumbers runs) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  RunVersions versions(lineage, std::move(remove_params));
  RunContrasts contrasts;
  for (const auto& [target, listed] : finished_by_target(lineage, std::move(runs))) {
    if (listed.size() < 2) {
      continue;
    }
    std::map<Digest, int> seen;
    std::map<RunNumber, int> numbers;
    std::map<std::pair<std::string, std::string>, size_t> uses;
    for (const RunNumber run : listed) {
      const RunVersions::Origin& origin = versions.of(run);
      numbers[run] = seen.try_emplace(origin.version, static_cast<int>(seen.size()) + 1).first->second;
      std::set<RunParam> upstream = origin.params;
      std::erase_if(upstream, [&own = target](const RunParam& param) { return param.target == own; });
      contrasts.upstream_params[run] = params_by_name(upstream, [](const RunParam&) { return true; });
      for (const auto& param : contrasts.upstream_params[run]) {
        ++uses[param];
      }
    }
    if (seen.size() > 1) {
      contrasts.versions.merge(numbers);
    }
    const auto is_in_all = [&, all = listed.size()](const auto& param) { return uses.at(param) == all; };
    for (const RunNumber run : listed) {
      std::erase_if(contrasts.upstream_params[run], is_in_all);
    }
  }
  return contrasts;
}

}  // namespace mlbuild
