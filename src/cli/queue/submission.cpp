#include "cli/queue/submission.h"

#include "base/parallel.h"
#include "graph/sweep_plan.h"
#include "workspace/glob.h"

namespace mlbuild::cli {
namespace {

/// No less than the steps can use at once. The graph is cut into chains, each of which runs one step at a
/// time, and so uses no more than its largest.
int most_at_once(const Graph& graph, const std::vector<int64_t>& amounts, int limit) {
  std::vector<int64_t> largest = amounts;
  std::vector<bool> ends_chain(amounts.size(), true);
  for (size_t id = 0; id < amounts.size(); ++id) {
    for (const TargetId before : graph.targets[id]->dependencies()) {
      if (ends_chain[before]) {
        ends_chain[before] = false;
        largest[id] = std::max(largest[id], largest[before]);
        break;
      }
    }
  }
  int64_t total = 0;
  for (size_t id = 0; id < amounts.size(); ++id) {
    total += ends_chain[id] ? largest[id] : 0;
  }
  return static_cast<int>(std::min<int64_t>(total, limit));
}

/// A build with steps on a cluster must not hold this machine's CPUs meanwhile, so there each local step
/// waits by itself.
void set_demand(SavedBuild& saved, const Graph& graph, ExecutorSet& executors, int jobs) {
  std::vector<int64_t> cpus(graph.targets.size());
  std::vector<int64_t> gpus(graph.targets.size());
  for (size_t id = 0; id < graph.targets.size(); ++id) {
    const Target& target = *graph.targets[id];
    const Target& step = step_behind(&target);
    if (target.fault || step.kind != Target::Kind::Command) {
      continue;
    }
    if (!executors.for_target(step).platform().is_local()) {
      saved.queues_steps = true;
      return;
    }
    const Resources& wanted = step.resources;
    const size_t trials = target.sweep ? std::min<size_t>(target.sweep->max_parallel, jobs) : 1;
    const int64_t copies = (step.each ? jobs : static_cast<int64_t>(trials)) * wanted.nodes;
    cpus[id] = copies * (wanted.cpus < 0 ? jobs : wanted.cpus);
    gpus[id] = copies * (wanted.gpus == Resources::kGpuIfAny ? 1 : wanted.gpus);
  }
  Demand& demand = saved.demand;
  demand.cpus = most_at_once(graph, cpus, std::min(jobs, static_cast<int>(processor_count())));
  if (std::ranges::any_of(gpus, [](int64_t count) { return count > 0; })) {
    demand.visible_gpus = executors.local().gpus();
    const int64_t for_each_cpu = std::ranges::max(gpus);
    demand.gpus = most_at_once(graph, gpus,
                               static_cast<int>(std::min<int64_t>(demand.visible_gpus, for_each_cpu * jobs)));
  }
}

/// Whether a variable belongs to a login, and means nothing after it.
bool is_of_login(std::string_view name) {
  constexpr std::string_view kPatterns =
      "SSH_* DBUS_* *DISPLAY XAUTHORITY XDG_RUNTIME_DIR XDG_SESSION_* KRB5CCNAME GPG_* TMPDIR TMUX* STY "
      "SLURM_JOB* VSCODE_*";
  return std::ranges::any_of(split(kPatterns, ' '),
                             [name](std::string_view pattern) { return name_matches(pattern, name); });
}

Strings declared_secrets(const Graph& graph, const Workspace& workspace) {
  Strings names;
  for (const Target* target : graph.targets) {
    std::ranges::copy(step_behind(target).secrets, std::back_inserter(names));
  }
  if (workspace.notify.webhook.starts_with('$')) {
    names.push_back(workspace.notify.webhook.substr(1));
  }
  sort_unique(names);
  return names;
}

Secrets known_secrets(const Strings& declared, const Workspace& workspace) {
  Secrets known = credential_variables(workspace.variables.all());
  for (const std::string& name : declared) {
    if (const std::string value = workspace.variables.find(name).value_or(""); !value.empty()) {
      known.push_back({name, value, {}});
    }
  }
  if (contains(workspace.notify.webhook, "://")) {
    known.push_back({"webhook", workspace.notify.webhook, {}});
  }
  return known;
}

void set_variables(SavedBuild& saved, const Graph& graph, const Workspace& workspace, const Strings& declared,
                   Masker& masker) {
  const auto is_passed = [&](const std::string& name) {
    return std::ranges::any_of(
        graph.targets, [&](const Target* target) { return contains(step_behind(target).pass_env, name); });
  };
  for (const auto& [name, value] : workspace.variables.all()) {
    if (is_of_login(name)) {
      continue;
    }
    if (!contains(declared, name) && masker.text(name, value) == value) {
      saved.variables.push_back({name, value, {}});
      continue;
    }
    saved.unsaved_variables.push_back(name);
    if (contains(declared, name) || is_passed(name)) {
      saved.needed_variables.push_back(name);
    }
  }
}

bool is_private_answer(const FrozenReads::Answer& answer, const Secrets& known, const InputSources& inputs) {
  const bool is_recipe = answer.kind == FrozenReads::Kind::Recipe;
  if (answer.kind != FrozenReads::Kind::Text && !is_recipe) {
    return false;
  }
  const std::string text = is_recipe ? answer.bytes : decode<std::string>(answer.bytes).value();
  // conda has a channel's token after /t/.
  if (Masker(known).text(text) != text || (is_recipe && contains(text, "/t/"))) {
    return true;
  }
  const std::string& path = answer.subject;
  return !is_recipe && (!credentials_in_file(path, text).empty() || names_credentials_file(path) ||
                        (!is_mlbuilds_own(file_name(path)) && inputs.is_ignored(path)));
}

}  // namespace

Submission freeze_build(const Arguments& arguments, const Workspace& workspace, const Graph& graph,
                        Engine& engine, const BuildOptions& options) {
  Submission submission{.blobs = engine.inputs().keep_for_later(graph)};
  SavedBuild& saved = submission.saved;
  saved.folder = current_folder();
  saved.store = engine.store().layout().folder();
  set_demand(saved, graph, engine.executors(), options.jobs);

  const Strings declared = declared_secrets(graph, workspace);
  const Secrets known = known_secrets(declared, workspace);
  Masker masker(known);
  set_variables(saved, graph, workspace, declared, masker);
  if (masker.words(arguments.words) == arguments.words) {
    saved.words = arguments.words;
  }
  saved.answers = workspace.frozen->answers();
  for (FrozenReads::Answer& answer : saved.answers) {
    if (is_private_answer(answer, known, engine.inputs())) {
      submission.withheld.push_back(answer);
      answer.withheld = Digest::of(std::exchange(answer.bytes, {}));
    }
  }
  return submission;
}

Strings variables_to_resume(const SavedBuild& saved, const Variables& caller) {
  Strings variables = transformed(saved.variables, [](const Named<std::string>& variable) {
    return variable.name + "=" + variable.value;
  });
  for (const auto& [name, value] : caller.all()) {
    if (is_of_login(name) || contains(saved.unsaved_variables, name)) {
      variables.push_back(name + "=" + value);
    }
  }
  return variables;
}

}  // namespace mlbuild::cli
