#include "engine/gates.h"

#include <fmt/format.h>

#include "base/units.h"
#include "os/scrape.h"
#include "store/run_log.h"

namespace mlbuild {

std::optional<double> reported_value(const Result& result, std::string_view name) {
  if (const Metric* metric = find_named(result.metrics, name)) {
    return metric->value;
  }
  const Fact* param = find_named(result.logged_params, name);
  return param != nullptr ? parse_number(param->value) : std::nullopt;
}

void add_scraped_metrics(const Target& target, Result& result, Store& store, const Workspace& workspace) {
  for (const Named<Gate>& gate : target.expect) {
    const std::optional<double> value = reported_value(result, gate.name);
    if (value && find_named(result.metrics, gate.name) == nullptr) {
      put_named(result.metrics, {gate.name, *value});
    }
  }
  if (target.scrape.empty() || !result.log) {
    return;
  }
  const std::string log = log_of(result, store, workspace.log_folder()).value_or("");
  for (const Named<std::string>& pattern : target.scrape) {
    if (const std::optional<double> value = scrape_last(log, pattern.value)) {
      put_named(result.metrics, {pattern.name, *value});
    }
  }
}

Strings missed_gates(const Target& target, const Result& result) {
  Strings misses;
  for (const Named<Gate>& gate : target.expect) {
    const Metric* metric = find_named(result.metrics, gate.name);
    if (metric == nullptr || !gate.value.passes(metric->value)) {
      misses.push_back(
          fmt::format("expected {} {}, but it {}", printable(gate.name), gate.value.text(),
                      metric != nullptr ? fmt::format("is {}", metric->value) : "was not reported"));
    }
  }
  return misses;
}

}  // namespace mlbuild
