#include "cli/output/run_outline.h"

#include <fmt/format.h>

#include <algorithm>

#include "registry/registry_file.h"
#include "workspace/declarations/rule.h"

namespace mlbuild::cli {
namespace {

std::string fact_of(const RunRecord& record, std::string_view name) {
  const Fact* fact = find_named(record.facts, name);
  return fact != nullptr ? fact->value : "";
}

const Rule* builtin_rule_of(const RunRecord& record) {
  const auto found = builtin_rules().find(fact_of(record, "rule"));
  return found == builtin_rules().end() ? nullptr : &found->second;
}

void add_command(Details& details, const std::string& manifest) {
  constexpr size_t kMostLines = 3;
  for (const Manifest::Field& field : Manifest(manifest).parse()) {
    if (field.kind != "command") {
      continue;
    }
    const std::vector<std::string_view> lines = split(field.value, '\n');
    const size_t shown = lines.size() > kMostLines ? kMostLines - 1 : lines.size();
    for (size_t i = 0; i < shown; ++i) {
      details.add("command", replace_all(lines[i], "\t", "    "));
    }
    if (shown < lines.size()) {
      details.add("command", fmt::format("(and {} more lines)", lines.size() - shown));
    }
  }
}

/// A built-in rule has many params, of which those that were changed are the ones that tell.
Strings changed_params(const StoredRun& run, const Rule* rule) {
  Strings texts;
  for (const auto& [name, json] : run.params) {
    const ParamSpec* spec = rule != nullptr ? find_named(rule->params, name) : nullptr;
    if (spec == nullptr || !spec->default_value || spec->default_value->json() != json) {
      texts.push_back(fmt::format("{}={}", name, json));
    }
  }
  if (texts.size() < run.params.size()) {
    texts.push_back(fmt::format("({} at the rule's default)", run.params.size() - texts.size()));
  }
  return texts;
}

std::string sources_text(const RunRecord& record) {
  constexpr size_t kMostSources = 10;
  Strings paths;
  for (const UsedInput& input : record.inputs) {
    if (input.role == "source") {
      paths.push_back(input.origin);
    }
  }
  if (const size_t count = paths.size(); count > kMostSources) {
    paths.resize(kMostSources);
    paths.push_back(fmt::format("(and {} more)", count - kMostSources));
  }
  return join(paths, "  ");
}

}  // namespace

RunOutline::RunOutline(const std::vector<TracedRun>& runs, const RunNumbers& starts) {
  const std::set<RunNumber> asked(starts.begin(), starts.end());
  for (const TracedRun& traced : runs) {
    if (fact_of(traced.run.record, "rule") == "fetch" && !asked.contains(traced.run.number)) {
      downloads_.insert(traced.run.number);
    } else {
      shown_.push_back(&traced);
    }
  }
  const auto upstream = std::ranges::stable_partition(
      shown_, [&](const TracedRun* traced) { return asked.contains(traced->run.number); });
  std::ranges::stable_sort(upstream, std::greater(),
                           [](const TracedRun* traced) { return traced->run.record.started_ms; });
}

void RunOutline::add_details(Details& details, const TracedRun& traced) const {
  const RunRecord& record = traced.run.record;
  const Rule* rule = builtin_rule_of(record);
  details.add("error", record.error);
  details.add_list("metrics", metric_texts(traced.run));
  constexpr int64_t kShortRunMs = 10'000;
  if (!traced.run.usage.empty() && traced.run.usage.back().ms >= kShortRunMs) {
    details.add_list("usage", usage_texts(traced.run));
  }
  details.add("experiment", traced.run.experiment);
  details.add("note", traced.run.note);
  details.add("commit", git_text(record.git));
  details.add("rule", fact_of(record, "rule"));
  details.add("url", fact_of(record, "url"));
  if (rule == nullptr) {
    add_command(details, record.manifest);
  }
  details.add_list("params", changed_params(traced.run, rule));
  details.add("sources", sources_text(record));
  for (size_t i = 0; i < record.inputs.size(); ++i) {
    const UsedInput& input = record.inputs[i];
    const RunNumber producer = traced.producers[i];
    if (input.role != "source") {
      const std::string maker = downloads_.contains(producer) ? fmt::format("  fetched in run {}", producer)
                                                              : producer_text(input, producer);
      details.add("inputs", fmt::format("{} = {}{}", input.name, input.origin, maker));
    }
  }
  add_versions_and_checkpoints(details, traced);
}

void add_later_uses(Details& details, const StoredRun& run, Lineage& lineage, const Workspace& workspace) {
  try {
    for (const auto& [name, registered] : read_registry_file(workspace.registry_file())) {
      for (const auto& [number, version] : registered.versions) {
        std::string text = fmt::format("{}@{}", name, number);
        for (const auto& [alias, target] : registered.aliases) {
          text += target == number ? fmt::format("  {}@{}", name, alias) : "";
        }
        details.add("registered", version.run == run.record.result.run ? text : "");
      }
    }
  } catch (const Error& error) {
    details.add("registered", std::string("unknown: ") + error.what());
  }
  for (const RunNumber number :
       lineage.database().column<RunNumber>("SELECT max(number) FROM input JOIN run ON number = input.run "
                                            "WHERE producer = ? AND status = 'done' "
                                            "GROUP BY label ORDER BY 1 DESC LIMIT 3",
                                            {run.record.result.run})) {
    const StoredRun reader = lineage.run(number);
    details.add("read by",
                fmt::format("{}  run {}  {}", reader.record.label, number, join(metric_texts(reader), "  ")));
  }
}

}  // namespace mlbuild::cli
