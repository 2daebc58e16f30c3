#include <fmt/format.h>

#include <ranges>
#include <set>

#include "action/recorded_action.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/output/terminal.h"
#include "cli/registry_access.h"
#include "cli/run_lookup.h"
#include "cli/team_access.h"
#include "engine/engine.h"
#include "lineage/trace.h"
#include "os/process/interrupt.h"
#include "workspace/declarations/loader.h"
#include "workspace/toml_file.h"

namespace mlbuild::cli {
namespace {

/// The run and those that made its inputs, each after its producers.
std::vector<RunRecord> runs_to_repeat(Lineage& lineage, RunNumber last) {
  std::vector<RunRecord> order;
  std::set<RunNumber> seen{0, last};
  for (std::vector<TracedRun> path{trace_run(lineage, last)}; !path.empty();) {
    const RunNumbers& producers = path.back().producers;
    const auto next = std::ranges::find_if(producers, [&](RunNumber run) { return seen.insert(run).second; });
    if (next != producers.end()) {
      path.push_back(trace_run(lineage, *next));
    } else {
      order.push_back(std::move(path.back().run.record));
      path.pop_back();
    }
  }
  return order;
}

/// The values of the caller's variables, and the credentials that the masked targets declare today.
Strings possible_credentials(const Workspace& workspace, const std::vector<RunRecord>& records) {
  Masker masker;
  for (const RunRecord& record : records) {
    const std::optional<OutputLabel> named =
        holds_mask(record.manifest) ? parse_label(record.label, "") : std::nullopt;
    try {
      PackageSet packages(workspace, {});
      for (const Target* target :
           named
               ? load_graph(workspace, packages, {{Pattern::Scope::Target, named->label}}, LoadPurpose::Build)
                     .targets
               : std::vector<const Target*>()) {
        masker.search({.command = target->command, .params = target->params, .env = target->env});
      }
    } catch (const Error&) {
      continue;  // The target is gone, and the reproduction will ask for the value.
    }
  }
  Strings values = transformed(masker.found, &Named<std::string>::value);
  std::ranges::copy(std::views::values(workspace.variables.all()), std::back_inserter(values));
  return values;
}

/// Gives a built-in rule's step a param that today's trainer asks for.
void set_param(std::vector<RunRecord>& records, const Override& set) {
  bool is_used = false;
  for (RunRecord& record : records) {
    if (Action action = action_of(record); action.trainer && record.label == set.label.text()) {
      put_named(action.params, {set.key, parse_value(set.value), {}});
      record.action = std::make_shared<const Action>(std::move(action));
      is_used = true;
    }
  }
  if (!is_used) {
    throw set.error("no step to repeat has that label and a built-in rule");
  }
}

Json step_json(const ReproducedStep& step) {
  return {{"label", step.label},
          {"verdict", name_of(step.verdict)},
          {"differences", step.differences},
          {"notes", step.notes}};
}

void print_steps(const std::vector<ReproducedStep>& steps) {
  for (const ReproducedStep& step : steps) {
    print_wrapped(fmt::format("{:<8}{}", name_of(step.verdict), printable(step.label)));
    for (const Strings* lines : {&step.differences, &step.notes}) {
      for (const std::string& line : *lines) {
        print_wrapped(fmt::format("        {}", line));
      }
    }
  }
}

int reproduce(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  Spawner spawner;
  const std::string subject = resolve_registered(workspace, arguments.operands[0]);
  if (subject != arguments.operands[0]) {
    RegistryAccess(workspace).registry.obtain(arguments.operands[0]);
  }
  Lineage lineage = open_lineage(workspace);
  const RunNumber last = look_up_maker(workspace, lineage, subject);
  fetch_team_code(workspace, lineage, {last});
  std::vector<RunRecord> records = runs_to_repeat(lineage, last);
  for (const std::string& text : arguments.values("--set")) {
    set_param(records, Override::parse("--set", text, workspace));
  }

  catch_interrupts();
  Terminal terminal;
  BuildHistory unrecorded;
  Engine engine(workspace, {}, spawner, {terminal, unrecorded});
  const std::vector<ReproducedStep> steps = engine.reproduction(std::bind_front(&Lineage::tree, &lineage))
                                                .run(records, possible_credentials(workspace, records));
  if (const std::optional<std::string> folder = arguments.value("--to")) {
    lay_out(steps.back().outputs, engine.store(), absolute_path(*folder));
  }
  const bool same =
      std::ranges::count(steps, ReproducedStep::Verdict::Differs, &ReproducedStep::verdict) == 0;
  if (arguments.json()) {
    print_json({{"ok", same}, {"run", last}, {"steps", transformed(steps, step_json)}});
  } else {
    print_steps(steps);
    print_wrapped(fmt::format("{} {}", printable(arguments.operands[0]),
                              same ? "was reproduced, byte for byte" : "was not reproduced exactly"));
  }
  return same ? 0 : 1;
}

}  // namespace

CommandSpec reproduce_command() {
  return {"reproduce",
          "Build something again from its record, and compare the bytes",
          "FILE|LABEL|NAME@VERSION",
          {{"--to", "DIR", "Keep what was made, in this folder"},
           {"--set", "LABEL.PARAM=VALUE", "Set a param that a built-in rule now asks for"}},
          {"mlbuild reproduce fashion@3", "mlbuild reproduce ~/Downloads/model.safetensors"},
          reproduce};
}

}  // namespace mlbuild::cli
