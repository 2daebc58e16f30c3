#include "engine/gates.h"

#include <fmt/format.h>

#include "base/path.h"
#include "base/units.h"
#include "graph/metric_names.h"
#include "metrics/metrics_reader.h"
#include "metrics/scrape.h"
#include "os/fs/files.h"
#include "worker/step_log.h"

namespace mlbuild {
namespace {

std::string absence(const std::string& name, const Result& result) {
  if (const std::optional<std::string> metric = averaged_metric(name);
      metric && reported_value(result, *metric)) {
    return "is known only while a matrix is built, and if all its members report " + quote(*metric);
  }
  Strings in_folders;
  for (const Metric& metric : result.metrics) {
    if (metric.name.ends_with("/" + name)) {
      in_folders.push_back(quote(metric.name));
    }
  }
  const std::string hint = in_folders.empty()
                               ? spelling_hint(name, names_of(result.metrics))
                               : "in `expect`, name those that were: " + join(in_folders, ", ");
  return hint.empty() ? "was not reported" : fmt::format("was not reported ({})", printable(hint));
}

/// Only node 0's metrics are the step's.
std::string log_to_scrape(const Target& target, const Result& result, Store& store,
                          const Workspace& workspace) {
  // The log of a run that failed or was cancelled is not in the store.
  std::string log = (result.log ? store.get_log(result, workspace.log_folder())
                                : try_read_file(join_path(workspace.log_folder(), result.run)))
                        .value_or("");
  if (target.resources.nodes == 1) {
    return log;
  }
  std::string own;
  for (const std::string_view line : split(log, '\n')) {
    if (!line.starts_with(kOtherNodeMark)) {
      own.append(line).push_back('\n');
    }
  }
  return own;
}

}  // namespace

std::optional<double> reported_value(const Result& result, std::string_view name) {
  if (const Metric* metric = find_named(result.metrics, name)) {
    return metric->value;
  }
  const Fact* param = find_named(result.logged_params, name);
  return param != nullptr ? parse_number(param->value) : std::nullopt;
}

Strings add_scraped_metrics(const Target& target, Result& result, Store& store, const Workspace& workspace) {
  for (const Named<Gate>& gate : target.expect) {
    const std::optional<double> value = reported_value(result, gate.name);
    if (value && find_named(result.metrics, gate.name) == nullptr) {
      put_named(result.metrics, {gate.name, *value});
    }
  }
  if (target.scrape.empty()) {
    return {};
  }
  const std::string log = log_to_scrape(target, result, store, workspace);
  Strings warnings;
  for (const Named<std::string>& pattern : target.scrape) {
    std::optional<double> last;
    const std::string problem = scrape(log, pattern.value, [&](double value) { last = value; });
    if (problem.empty()) {
      put_named(result.metrics, {pattern.name, last.value()});
      continue;
    }
    if (last) {
      std::erase_if(result.metrics, [&](const Metric& metric) { return metric.name == pattern.name; });
    }
    warnings.push_back(fmt::format("its scrape pattern for {} {}; `mlbuild logs {}` shows what it printed",
                                   quote(pattern.name), problem, shell_word(target.label.text())));
  }
  return warnings;
}

void add_scraped_history(const Target& target, RunDetails& details, Store& store,
                         const Workspace& workspace) {
  if (target.scrape.empty()) {
    return;
  }
  const std::string log = log_to_scrape(target, details.record.result, store, workspace);
  MetricsReader scraped;
  for (const Named<std::string>& pattern : target.scrape) {
    int64_t matches = 0;
    scrape(log, pattern.value, [&](double value) { scraped.add({pattern.name, value, matches++}); });
  }
  const Metrics names = scraped.latest();
  details.history.drop_if([&](const Metric& point) { return find_named(names, point.name) != nullptr; });
  for (const Metric& point : scraped.history()) {
    details.history.push_back(point);
  }
}

std::vector<GateResult> evaluate_gates(const Target& target, const Result* result) {
  std::vector<GateResult> gates;
  for (const Named<Gate>& gate : target.expect) {
    const Metric* metric = result != nullptr ? find_named(result->metrics, gate.name) : nullptr;
    // A mean is not judged until all the members have a result.
    const bool is_judged = result != nullptr && !(has_gate_on_mean(target) && averaged_metric(gate.name));
    gates.push_back({gate.name, gate.name + " " + gate.value.text(),
                     metric != nullptr ? fmt::format("{}", metric->value)
                     : is_judged       ? "not reported"
                                       : "",
                     metric != nullptr && gate.value.passes(metric->value)});
  }
  return gates;
}

Strings missed_gates(const Target& target, const Result& result, GateScope scope) {
  Strings misses;
  for (const GateResult& gate : evaluate_gates(target, &result)) {
    const GateScope own_scope = averaged_metric(gate.name) ? GateScope::Means : GateScope::Own;
    if (!gate.passes && (scope == GateScope::All || scope == own_scope)) {
      const bool is_reported = find_named(result.metrics, gate.name) != nullptr;
      misses.push_back(fmt::format("expected {}, but it {}", printable(gate.text),
                                   is_reported ? "is " + gate.value : absence(gate.name, result)));
    }
  }
  return misses;
}

}  // namespace mlbuild
