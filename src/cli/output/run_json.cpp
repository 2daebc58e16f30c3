#include "cli/output/run_json.h"

#include "base/units.h"
#include "lineage/schema.h"

namespace mlbuild::cli {
namespace {

Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json or_null(const Digest& digest) {
  return digest ? Json(digest.hex()) : Json();
}

Json or_null(int64_t number) {
  return number == 0 ? Json() : Json(number);
}

Json content_json(const Content& content) {
  return {{"kind", kind_name(content.kind)}, {"digest", or_null(content.digest)}, {"size", content.size}};
}

}  // namespace

Json run_summary_json(const StoredRun& run) {
  const RunRecord& record = run.record;
  Json json;
  json["run"] = run.number;
  json["id"] = record.result.run;
  json["label"] = record.label;
  json["status"] = name_of(record.status);
  json["error"] = or_null(record.error);
  json["build"] = or_null(run.build);
  json["experiment"] = or_null(run.experiment);
  json["tags"] = run.tags;
  json["note"] = or_null(run.note);
  json["started"] = time_text(record.started_ms);
  json["seconds"] = record.result.seconds;
  json["user"] = or_null(record.user);
  json["host"] = or_null(record.host);
  json["git"]["commit"] = or_null(record.git.commit);
  json["git"]["branch"] = or_null(record.git.branch);
  json["git"]["state"] = or_null(record.git.state);
  json["key"] = or_null(record.result.key.digest);
  json["params"] = Json::object();
  for (const auto& [name, value] : run.params) {
    json["params"][name] = param_json(value);
  }
  json["metrics"] = Json::object();
  for (const Metric& metric : record.result.metrics) {
    json["metrics"][metric.name] = metric_json(metric.value);
  }
  return json;
}

Json run_json(const TracedRun& traced) {
  const RunRecord& record = traced.run.record;
  Json json = run_summary_json(traced.run);
  json["reasons"] = record.reasons;
  json["inputs"] = Json::array();
  for (size_t i = 0; i < record.inputs.size(); ++i) {
    const UsedInput& input = record.inputs[i];
    Json& item = json["inputs"].emplace_back(content_json(input.content));
    item["role"] = input.role;
    item["name"] = input.name;
    item["origin"] = input.origin;
    item["producer"] = or_null(traced.producers.at(i));
  }
  json["continues"] = traced.continues;
  json["host_inputs"] = or_null(record.result.host_inputs);
  json["facts"] = Json::object();
  for (const Fact& fact : record.facts) {
    json["facts"][fact.name] = fact.value;
  }
  json["usage"] = Json::object();
  for (const UsagePoint& point : traced.run.usage) {
    json["usage"][point.name].push_back(
        {{"seconds", static_cast<double>(point.ms) / 1000}, {"value", point.value}});
  }
  json["outputs"] = Json::object();
  for (const MadeOutput& output : record.result.outputs) {
    json["outputs"][output.name] = content_json(output.content);
    json["outputs"][output.name]["path"] = output.path;
  }
  for (const MadeOutput& output : traced.run.unnamed_outputs) {
    json["unnamed_outputs"][output.path] = content_json(output.content);
  }
  json["manifest"] = transformed(Manifest(record.manifest).parse(), [](const Manifest::Field& field) {
    return Json{{"kind", field.kind}, {"name", field.name}, {"value", field.value}};
  });
  return json;
}

Json host_inputs_json(const ObservedInputs& inputs) {
  return transformed(inputs, [](const ObservedInput& input) {
    return Json{{"kind", kind_name(input.kind)},
                {"name", input.name},
                {"detail", or_null(input.detail)},
                {"state", or_null(input.state)}};
  });
}

}  // namespace mlbuild::cli
