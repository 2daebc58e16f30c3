#include "cli/output/build_json.h"

#include <cstdio>

#include "base/parallel.h"
#include "base/path.h"
#include "cli/output/json_output.h"

namespace mlbuild::cli {
namespace {

Json metrics_object(const Metrics& metrics) {
  Json json = Json::object();
  for (const Metric& metric : metrics) {
    json[metric.name] = metric_json(metric.value);
  }
  return json;
}

Json target_json(const TargetReport& report, const Label& label) {
  // A list of pairs would make each member twice, which shows in a build of many targets.
  Json json;
  json["status"] = name_of(report.status);
  json["reasons"] = report.reasons;
  json["outputs"] = Json::object();
  json["metrics"] = Json::object();
  if (report.result) {
    const std::string folder = join_path("mlbuild-out", label.output_folder());
    for (const MadeOutput& output : named_outputs(report.result->outputs)) {
      if (report.is_placed) {
        json["outputs"][output.name] = join_path(folder, output.path);
      }
    }
    json["metrics"] = metrics_object(report.result->metrics);
    json["run"] = report.result->run;
  }
  if (!report.error.empty()) {
    json["error"] = report.error;
    json["hints"] = report.hints;
  }
  if (!report.warnings.empty()) {
    json["warnings"] = report.warnings;
  }
  for (const Named<Value>& param : report.chosen) {
    json["params"][param.name] = param_json(param.value.json());
  }
  return json;
}

/// From the target that ended last, back through the dependency that each waited for longest.
std::vector<const TargetReport*> critical_path(const std::vector<const TargetReport*>& reports) {
  std::vector<const TargetReport*> path;
  for (std::vector<const TargetReport*> before = reports; !before.empty();) {
    path.push_back(*std::ranges::max_element(before, {}, &TargetReport::finished_at));
    before.clear();
    for (const TargetId dependency : path.back()->target->dependencies()) {
      before.push_back(reports[dependency]);
    }
  }
  std::ranges::reverse(path);
  return path;
}

double began_at(const TargetReport* report) {
  return report->started_at > 0 ? report->started_at : report->checked_at;
}

Json without_targets(const BuildSummary& summary, bool ok) {
  return {{"ok", ok},
          {"build", summary.number ? Json(*summary.number) : Json()},
          {"spent", {{"seconds", summary.spent_seconds}, {"cost", summary.spent_money}}},
          {"saved", {{"seconds", summary.saved_seconds}, {"cost", summary.saved_money}}},
          {"targets", Json::object()}};
}

size_t target_count(const BuildSummary& summary) {
  return summary.reports.size() + summary.unchanged.size();
}

std::string label_at(const BuildSummary& summary, size_t index) {
  return index < summary.reports.size() ? summary.reports[index]->label
                                        : summary.unchanged[index - summary.reports.size()]->label.text();
}

Json target_at(const BuildSummary& summary, size_t index) {
  if (index < summary.reports.size()) {
    const TargetReport& report = *summary.reports[index];
    Json json = target_json(report, report.target->label);
    if (summary.baseline != nullptr && !report.is_trial) {
      const Metrics* metrics = summary.baseline->find(report.label);
      json["baseline"] = metrics != nullptr ? metrics_object(*metrics) : Json();
    }
    return json;
  }
  const RememberedHit& hit = *summary.unchanged[index - summary.reports.size()];
  return target_json(report_of(hit), hit.label);
}

}  // namespace

Json build_json(const BuildSummary& summary) {
  Json document = without_targets(summary, summary.ok());
  for (size_t i = 0; i < target_count(summary); ++i) {
    document["targets"][label_at(summary, i)] = target_at(summary, i);
  }
  return document;
}

void print_build_json(const BuildSummary& summary, bool ok) {
  constexpr size_t kBatch = 256;
  std::vector<std::pair<std::string, size_t>> labels(target_count(summary));
  for (size_t i = 0; i < labels.size(); ++i) {
    labels[i] = {label_at(summary, i), i};
  }
  std::ranges::sort(labels);
  // Each batch is written at the depth of "targets", and then loses the braces around it.
  Strings batches((labels.size() + kBatch - 1) / kBatch);
  parallel_for(batches.size(), 1, [&](size_t batch) {
    Json nested = Json::array({Json::object()});
    for (const auto& [label, index] :
         std::span(labels).subspan(batch * kBatch, std::min(kBatch, labels.size() - batch * kBatch))) {
      nested[0][label] = target_at(summary, index);
    }
    std::string& text = batches[batch] = json_text(nested);
    text.erase(text.rfind("\n  }")).replace(0, text.find('{') + 1, batch == 0 ? "" : ",");
  });
  // They go in its only empty object.
  const std::string text = json_text(without_targets(summary, ok));
  const size_t place = text.rfind("{}") + 1;
  fwrite(text.data(), 1, place, stdout);
  for (const std::string& batch : batches) {
    fwrite(batch.data(), 1, batch.size(), stdout);
  }
  print_json_text((batches.empty() ? "" : "\n  ") + text.substr(place));
}

void write_profile(const std::string& path, const BuildSummary& summary, double started, double loaded) {
  Json events = Json::array();
  const auto add = [&](const std::string& name, std::string_view category, double from, double to,
                       size_t lane) {
    events.push_back({{"name", name},
                      {"cat", category},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", lane},
                      {"ts", (from - started) * 1e6},
                      {"dur", (to - from) * 1e6}});
  };
  events.push_back({{"name", "thread_name"},
                    {"ph", "M"},
                    {"pid", 1},
                    {"tid", 0},
                    {"ts", 0},
                    {"args", {{"name", "critical path"}}}});
  add("read the declarations", "load", started, loaded, 1);

  std::vector<const TargetReport*> by_start = summary.reports;
  std::ranges::sort(by_start, {}, began_at);
  std::vector<double> lanes_free_at;
  for (const TargetReport* report : by_start) {
    auto lane = std::ranges::find_if(lanes_free_at, [&](double time) { return time <= began_at(report); });
    lane = lane != lanes_free_at.end() ? lane : lanes_free_at.insert(lane, 0);
    *lane = report->finished_at;
    add(report->label, name_of(report->status), began_at(report), report->finished_at,
        lane - lanes_free_at.begin() + 1);
  }

  Strings labels;
  for (const TargetReport* report : critical_path(summary.reports)) {
    labels.push_back(report->label);
    add(labels.back(), "critical_path", began_at(report), report->finished_at, 0);
  }
  const Json trace{{"traceEvents", events}, {"displayTimeUnit", "ms"}, {"critical_path", labels}};
  write_file(path, trace.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace mlbuild::cli
