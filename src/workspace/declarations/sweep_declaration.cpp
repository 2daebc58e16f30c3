#include "workspace/declarations/sweep_declaration.h"

#include <fmt/format.h>

#include <cmath>

#include "base/units.h"
#include "graph/metric_names.h"
#include "graph/placeholder_check.h"
#include "graph/sweep_plan.h"
#include "workspace/declarations/environment_declaration.h"
#include "workspace/declarations/override.h"

namespace mlbuild {
namespace {

constexpr size_t kDefaultTrials = 20;
constexpr size_t kMostTrials = 10'000;

/// Reads one entry of `space`.
class DimensionReader {
 public:
  DimensionReader(const Target& sweep, const DeclaredTarget& model, const std::string& name)
      : sweep_(sweep),
        model_(model),
        param_(find_named(model.target.params, name)),
        spec_(model.rule != nullptr ? find_named(model.rule->params, name) : nullptr) {
    dimension_.name = name;
  }

  Dimension read(const Value& value) {
    const Strings known = settable_params(model_.target, model_.rule);
    if (!contains(known, dimension_.name)) {
      throw error("is not a param of " + model_.target.label.text(), choice_hint(dimension_.name, known));
    }
    const Strings keys{"type", "min", "max", "scale", "log", "points", "values", "choices"};
    for (const std::string& key : value.keys) {
      if (!contains(keys, key)) {
        throw error("has no key " + quote(key), choice_hint(key, keys));
      }
    }
    const Value* listed = value.find("values") != nullptr ? value.find("values") : value.find("choices");
    if (listed != nullptr || value.type == Value::Type::List) {
      read_choices(listed != nullptr ? *listed : value);
    } else {
      read_range(value);
    }
    return dimension_;
  }

 private:
  Error error(std::string_view problem, std::string hint = {}) const {
    return sweep_.error(find_named(sweep_.params, "space")->location,
                        fmt::format("space.{} {}", printable(dimension_.name), problem), std::move(hint));
  }

  Value conformed(Value value) const {
    if (const std::string problem = spec_ != nullptr ? spec_->conform(value) : ""; !problem.empty()) {
      throw error(problem);
    }
    return value;
  }

  void read_choices(const Value& list) {
    if (list.type != Value::Type::List || list.items.empty()) {
      throw error("needs a list with at least one choice");
    }
    dimension_.type = Dimension::Type::Choice;
    for (const Value& choice : list.items) {
      if (const std::string problem = lost_spelling(choice, param_); !problem.empty()) {
        throw error(problem);
      }
      dimension_.choices.push_back(conformed(choice));
    }
  }

  void read_range(const Value& range) {
    const Value* low = range.find("min");
    const Value* high = range.find("max");
    if (low == nullptr || high == nullptr || !low->is_number() || !high->is_number() ||
        !(low->number() <= high->number()) || !(std::abs(low->number()) + std::abs(high->number()) < 1e15)) {
      throw error("must be a list of choices, or a range from a number `min` up to a number `max`",
                  "for example { min = 0.0001, max = 1.0, scale = \"log\" }");
    }
    const auto word = [&](std::string_view key, const Strings& choices) {
      const Value* given = range.find(key);
      if (given != nullptr && !contains(choices, given->text)) {
        throw error(fmt::format("has the unknown {} {}", key, given->json()),
                    choice_hint(given->text, choices));
      }
      return given != nullptr ? given->text : "";
    };
    const std::string type = word("type", {"float", "int"});
    const bool whole =
        conformed(*low).type == Value::Type::Integer && conformed(*high).type == Value::Type::Integer;
    if ((type == "int" && !whole) || (type == "float" && spec_ != nullptr && spec_->type == "int")) {
      throw error("has a type that does not suit its bounds or its param");
    }
    const bool is_float =
        type.empty() ? param_ != nullptr && param_->value.type == Value::Type::Float : type == "float";
    dimension_.type = whole && !is_float ? Dimension::Type::Integer : Dimension::Type::Float;
    dimension_.low = low->number();
    dimension_.high = high->number();
    dimension_.logarithmic =
        word("scale", {"linear", "log"}) == "log" || word("log", {"true", "false"}) == "true";
    if (dimension_.logarithmic && dimension_.low <= 0) {
      throw error("needs a `min` above zero for a log scale");
    }
    if (const Value* points = range.find("points")) {
      if (points->type != Value::Type::Integer || points->number() < 2 || points->number() > kMostTrials) {
        throw error(fmt::format("needs `points` from 2 to {}", kMostTrials));
      }
      dimension_.points = static_cast<int>(points->number());
    }
  }

  const Target& sweep_;
  const DeclaredTarget& model_;
  const Named<Value>* param_;
  const ParamSpec* spec_;
  Dimension dimension_;
};

Error param_error(const Target& sweep, std::string_view name, std::string_view problem,
                  std::string hint = {}) {
  return sweep.error(find_named(sweep.params, name)->location, fmt::format("{} {}", name, problem),
                     std::move(hint));
}

bool minimizes(const Target& sweep, const std::string& metric) {
  if (const Named<Value>* goal = find_named(sweep.params, "goal")) {
    return goal->value.text.starts_with("min");
  }
  if (const std::optional<bool> is_lower = is_lower_better(metric)) {
    return *is_lower;
  }
  throw param_error(sweep, "metric",
                    fmt::format("is {}, and its name does not say which way is better", quote(metric)),
                    R"(add goal = "maximize" or goal = "minimize" to the sweep's params)");
}

/// TOML makes tables of a dotted name without quotes. This gives the entries of `space` their names again.
void add_entries(const Value& table, const std::string& prefix, const Strings& params,
                 std::vector<Named<Value>>& entries) {
  for (size_t i = 0; i < table.keys.size(); ++i) {
    const std::string name = prefix + table.keys[i];
    const auto is_below = [&](const std::string& param) { return param.starts_with(name + "."); };
    if (!table.items[i].keys.empty() && !contains(params, name) && std::ranges::any_of(params, is_below)) {
      add_entries(table.items[i], name + ".", params, entries);
    } else {
      put_named(entries, {name, table.items[i], {}});
    }
  }
}

std::span<DeclaredTarget> find_template(const Target& sweep, PackageSet& packages) {
  const Named<Value>& param = *find_named(sweep.params, "target");
  const std::optional<OutputLabel> label = parse_label(param.value.text, sweep.label.package);
  if (!label) {
    throw param_error(sweep, "target", "must be a label, such as \":train\"");
  }
  const std::span<DeclaredTarget> found = packages.find(label->label, param.location);
  if (found[0].target.kind != Target::Kind::Command) {
    throw param_error(sweep, "target", "must be a target with a command: not a fetch or a sweep");
  }
  return found;
}

/// The members of a template that is a matrix, each with the params that are not the same in all.
std::vector<Repeat> repeats_of(std::span<const DeclaredTarget> members) {
  std::vector<Repeat> repeats = transformed(members, [](const DeclaredTarget& member) {
    return Repeat{std::string(member.target.label.member())};
  });
  for (const Named<Value>& first : members[0].target.params) {
    const auto own = [&](const DeclaredTarget& member) {
      return *find_named(member.target.params, first.name);
    };
    const auto differs = [&](const DeclaredTarget& member) {
      return own(member).value.json() != first.value.json();
    };
    if (std::ranges::any_of(members, differs)) {
      for (size_t i = 0; i < members.size(); ++i) {
        repeats[i].params.push_back(own(members[i]));
      }
    }
  }
  return repeats;
}

}  // namespace

void interpret_sweep(DeclaredTarget& sweep, PackageSet& packages) {
  Target& target = sweep.target;
  sweep.rule->require_complete(target);
  const auto param = [&](std::string_view name) -> const Value& {
    return find_named(target.params, name)->value;
  };
  const std::span<DeclaredTarget> members = find_template(target, packages);
  for (DeclaredTarget& member : members) {
    member.is_template = true;
    member.varied_by = &target;
  }
  DeclaredTarget& model = members[0];
  expand_environment(model.target, packages);
  target.add_reads(model.target.reads);

  auto plan = std::make_shared<SweepPlan>();
  plan->trial = model.target;
  plan->trial.template_package = model.target.label.package;
  plan->trial.executor = target.executor.empty() ? model.target.executor : target.executor;
  plan->metric = param("metric").text;
  plan->minimize = minimizes(target, averaged_metric(plan->metric).value_or(plan->metric));
  if (members.size() > 1) {
    plan->repeats = repeats_of(members);
    plan->metric = averaged_metric(plan->metric) ? plan->metric : mean_name(plan->metric);
  }
  plan->max_parallel = static_cast<size_t>(param("max_parallel").number());
  plan->seed = std::stoull(param("seed").text);
  plan->max_trials = kDefaultTrials;
  if (param("method").text == "grid") {
    plan->method = SweepPlan::Method::Grid;
    plan->max_trials = kMostTrials;
  } else if (param("method").text == "random") {
    plan->method = SweepPlan::Method::Random;
  }
  if (find_named(target.params, "max_trials") != nullptr) {
    plan->max_trials = static_cast<size_t>(param("max_trials").number());
  }

  std::vector<Named<Value>> space;
  add_entries(param("space"), "", names_of(model.target.params), space);
  if (space.empty()) {
    throw param_error(target, "space", "is empty");
  }
  for (const Named<Value>& entry : space) {
    if (!plan->repeats.empty() && find_named(plan->repeats[0].params, entry.name) != nullptr) {
      throw param_error(target, "space",
                        fmt::format("has {}, which the target's matrix varies", quote(entry.name)),
                        "each trial runs the whole matrix, so take it out of one of them");
    }
    plan->space.push_back(DimensionReader(target, model, entry.name).read(entry.value));
    if (Named<Value>* varied = find_named(plan->trial.params, entry.name)) {
      varied->location = target.location;  // This marks it as overridden, so it follows no anchor.
    }
  }
  for (const Dimension& dimension : plan->space) {
    // Any value that a trial may get has to be safe where the command puts it.
    for (const Value& value :
         dimension.choices.empty() ? std::vector{Value::of_float(dimension.low)} : dimension.choices) {
      put_named(plan->trial.params, {dimension.name, value, target.location});
      propagate_overrides(plan->trial);
      check_placeholders(plan->trial);
    }
  }
  const std::string& grows = plan->trial.grows;
  if (param("early_stopping").text == "true") {
    const bool can_resume = !grows.empty() && find_named(space, grows) == nullptr &&
                            find_named(plan->trial.params, grows)->value.type == Value::Type::Integer;
    plan->early_stopping = can_resume ? SweepPlan::Stopping::Halving : SweepPlan::Stopping::Median;
  }
  if (plan->early_stopping == SweepPlan::Stopping::Median && !plan->trial.cache) {
    throw param_error(target, "early_stopping", "needs the stored histories of finished trials",
                      "remove cache = false from the target");
  }
  if (model.rule != nullptr) {
    model.rule->require_complete(plan->trial);
  }

  target.source_patterns = model.target.source_patterns;
  target.read_patterns = model.target.read_patterns;
  target.params_files = model.target.params_files;
  target.outputs = model.target.outputs;
  target.inputs = model.target.inputs;
  for (Input& input : target.inputs) {
    input.producers.clear();
  }
  target.sweep = std::move(plan);
  sweep.rule = nullptr;
}

}  // namespace mlbuild
