#include "report/page.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_set>

#include "base/clock.h"
#include "base/embedded_file.h"
#include "base/path.h"
#include "base/units.h"
#include "lineage/trace.h"

namespace mlbuild {

extern const EmbeddedFiles report_page_files;

namespace {

using Json = nlohmann::json;

// These keep a page of thousands of runs at a size that can be mailed. docs/report.md states them.
constexpr size_t kMostPointsOfCurve = 200;
constexpr size_t kMostSources = 20;
constexpr size_t kMostClasses = 50;

/// Six digits are more than a chart can show.
double rounded(double value) {
  const double scale = std::pow(10.0, 5 - std::floor(std::log10(std::abs(value))));
  return std::isfinite(scale) && scale > 0 ? std::round(value * scale) / scale : value;
}

/// [[name, [[step, value], ...]], ...] for each metric that was reported more than once.
Json curves_json(const Metrics& history) {
  std::map<std::string, std::vector<std::pair<int64_t, double>>> curves;
  for (const Metric& metric : history) {
    auto& points = curves[metric.name];
    // A last report without a step, after some with one, is a summary and no part of the curve.
    if (metric.step != Metric::kNoStep) {
      points.emplace_back(metric.step, rounded(metric.value));
    } else if (points.empty() || points.back().first == std::ssize(points)) {
      points.emplace_back(std::ssize(points) + 1, rounded(metric.value));
    }
  }
  Json json = Json::array();
  for (const auto& [name, points] : curves) {
    const size_t kept = std::min(points.size(), kMostPointsOfCurve);
    if (kept > 1) {
      Json curve = Json::array();
      for (size_t i = 0; i < kept; ++i) {
        curve.push_back(points[i * (points.size() - 1) / (kept - 1)]);
      }
      json.push_back(Json::array({name, std::move(curve)}));
    }
  }
  return json;
}

/// The class names and counts in a report.json of the shape that torch_eval writes; else null.
Json confusion_in(const std::string& text) {
  const Json report = Json::parse(text, nullptr, false);
  try {
    const auto counts = report.at("confusion_matrix").get<std::vector<std::vector<double>>>();
    Strings classes;
    for (const Json& entry : report.at("classes")) {
      classes.push_back(entry.at("name").get<std::string>());
    }
    const auto fits = [&](const auto& list) { return list.size() == classes.size(); };
    if (!classes.empty() && classes.size() <= kMostClasses && fits(counts) &&
        std::ranges::all_of(counts, fits)) {
      return {{"classes", classes}, {"counts", counts}};
    }
    return nullptr;
  } catch (const Json::exception&) {
    return nullptr;  // The name is common, and the file may be about anything.
  }
}

Json confusion_json(Lineage& lineage, const Result& result, const BlobReader& read_blob) {
  constexpr std::string_view kName = "report.json";
  constexpr uint64_t kLargestFolder = 16 * kMiB;  // Spares reading the listing of every data set.
  for (const MadeOutput& output : result.outputs) {
    Digest file =
        output.content.is_file() && file_name(output.path) == kName ? output.content.digest : Digest{};
    if (output.content.is_folder() && output.content.size <= kLargestFolder) {
      const Tree tree = lineage.tree(output.content.digest).value_or(Tree{});
      const auto entry = std::ranges::find(tree, kName, &TreeEntry::path);
      file = entry == tree.end() ? Digest{} : entry->content.digest;
    }
    if (Json confusion = file ? confusion_in(read_blob(file).value_or("")) : Json(); !confusion.is_null()) {
      return confusion;
    }
  }
  return nullptr;
}

Json content_json(const std::string& name, const Content& content) {
  return {{"name", name}, {"size", content.size}, {"digest", content.digest.hex().substr(0, 12)}};
}

void add_files(Json& json, const TracedRun& traced) {
  const RunRecord& record = traced.run.record;
  json["sources"] = json["inputs"] = json["outputs"] = Json::array();
  size_t sources = 0;
  for (size_t i = 0; i < record.inputs.size(); ++i) {
    const UsedInput& input = record.inputs[i];
    if (input.role != "source") {
      Json& item = json["inputs"].emplace_back(content_json(input.name, input.content));
      item["origin"] = input.origin;
      item["producer"] = traced.producers[i];
    } else if (++sources <= kMostSources) {
      json["sources"].push_back(content_json(input.origin, input.content));
    }
  }
  json["moreSources"] = sources - json["sources"].size();
  for (const MadeOutput& output : record.result.outputs) {
    json["outputs"].push_back(content_json(output.path, output.content));
  }
}

/// What the user named goes in lists of pairs: as a key, "__proto__" would not be plain text to JavaScript.
Json run_json(const TracedRun& traced) {
  const StoredRun& run = traced.run;
  const RunRecord& record = run.record;
  Json json{{"number", run.number},
            {"label", record.label},
            {"status", name_of(record.status)},
            {"error", record.error},
            {"experiment", run.experiment},
            {"started", record.started_ms},
            {"seconds", rounded(record.result.seconds)},
            {"who", record.user + "@" + record.host},
            {"commit", record.git.commit.substr(0, 12)},
            {"dirty", record.git.state == "dirty"},
            {"reasons", record.reasons},
            {"continues", traced.continues}};
  const auto as_pair = [](const auto& item) { return Json::array({item.name, item.value}); };
  json["params"] =
      transformed(run.params, [](const auto& param) { return Json::array({param.first, param.second}); });
  json["metrics"] = transformed(record.result.metrics, as_pair);
  json["facts"] = transformed(record.facts, as_pair);
  add_files(json, traced);
  return json;
}

/// The lineage keeps a run's declared and logged params together, and apart from its record.
void make_public(StoredRun& run, const PageRequest& request) {
  for (const auto& [name, json] : run.params) {
    if (const std::optional<Value> value = Value::from_json(json);
        value && value->type == Value::Type::String) {
      run.record.result.logged_params.push_back({name, value->text});
    }
  }
  run.record = request.make_public(std::move(run.record));
  for (const Fact& param : run.record.result.logged_params) {
    run.params[param.name] = quote(param.value);
  }
  for (const Manifest::Field& field : Manifest(run.record.manifest).parse()) {
    if (field.kind == "param") {
      run.params[field.name] = field.value;
    }
  }
}

using ParamSet = std::set<std::pair<std::string, std::string>>;

/// An upstream param is added only if the page shows it anyway, as it may be private.
void add_contrasts(Json& run, const RunContrasts& contrasts, const ParamSet& public_params) {
  const RunNumber number = run["number"];
  if (const auto version = contrasts.versions.find(number); version != contrasts.versions.end()) {
    run["version"] = version->second;
  }
  if (const auto params = contrasts.upstream_params.find(number); params != contrasts.upstream_params.end()) {
    for (const auto& param : params->second) {
      if (public_params.contains(param)) {
        run["params"].push_back(Json::array({param.first, param.second}));
      }
    }
  }
}

Json page_data(Lineage& lineage, const PageRequest& request, const BlobReader& read_blob) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  const std::unordered_set<RunNumber> listed(request.runs.begin(), request.runs.end());
  Json data{{"title", request.title}, {"made", unix_milliseconds()}, {"abridged", request.abridged}};
  data["runs"] = data["present"] = Json::array();
  std::set<std::string> labels;
  ParamSet public_params;
  for (TracedRun& traced : trace(lineage, request.runs, Direction::Upstream)) {
    make_public(traced.run, request);
    const RunRecord& record = traced.run.record;
    Json& run = data["runs"].emplace_back(run_json(traced));
    run["listed"] = listed.contains(traced.run.number);
    for (const auto& [name, json] : traced.run.params) {
      public_params.emplace(target_of(record.label) + "." + name, json);
    }
    run["curves"] = curves_json(lineage.history(traced.run.number));
    run["confusion"] = confusion_json(lineage, record.result, read_blob);
    // A sweep's own label has the outputs of its best trial.
    labels.insert({record.label, target_of(record.label)});
  }
  for (Json& run : data["runs"]) {
    add_contrasts(run, request.contrasts, public_params);
  }
  for (const std::string& label : labels) {
    if (const std::optional<RunNumber> run = lineage.present_run(label)) {
      data["present"].push_back(Json::array({label, *run}));
    }
  }
  return data;
}

/// The embedded files with that ending, joined in the order of their names.
std::string page_part(std::string_view ending) {
  std::string text;
  for (const EmbeddedFile& file : report_page_files) {
    text.append(file.name.ends_with(ending) ? file.text : "");
  }
  return text;
}

}  // namespace

std::string report_page(Lineage& lineage, const PageRequest& request, const BlobReader& read_blob) {
  const std::string data =
      page_data(lineage, request, read_blob).dump(-1, ' ', false, Json::error_handler_t::replace);
  std::string page = replace_all(page_part(".html"), "/*STYLE*/", page_part(".css"));
  page = replace_all(page, "/*SCRIPT*/", page_part(".js") + "drawPage();\n");
  // The data goes in last, and without a "<" that could end its element.
  return replace_all(page, "/*DATA*/", replace_all(data, "<", "\\u003c"));
}

}  // namespace mlbuild
