#include "report/page.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "base/embedded_file.h"
#include "base/encoding.h"
#include "lineage/runs_csv.h"
#include "report/curves.h"
#include "report/json_text.h"
#include "report/page_data.h"
#include "report/run_table.h"

namespace mlbuild {

extern const EmbeddedFiles report_page_files;

namespace {

using Json = nlohmann::json;

// These keep a page of thousands of runs at a size that can be mailed. docs/reference/ui.md states them.
constexpr size_t kBucketsInReport = 200;
constexpr size_t kMostSources = 20;

/// The lineage keeps a run's declared and logged params together, and apart from its record.
void make_public(StoredRun& run, const PageRequest& request) {
  run.record = request.make_public(std::move(run.record));
  for (const Fact& param : run.record.result.logged_params) {
    if (param.value != csv_param(run.params[param.name])) {
      run.params[param.name] = quote(param.value);
    }
  }
  for (const Manifest::Field& field : Manifest(run.record.manifest).parse()) {
    if (field.kind == "param") {
      run.params[field.name] = field.value;
    }
  }
}

/// The `ReportData` of page/source.js.
std::string report_data(Lineage& lineage, const PageRequest& request, const BlobReader& read_blob) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  Json data{{"title", request.title},
            {"made", unix_milliseconds()},
            {"abridged", request.abridged},
            {"listed", request.runs},
            {"cost", cost_json(lineage, &request.runs)},
            {"marks", marks_json(lineage)}};
  ParamsByRun params;
  Strings curves;
  std::map<Digest, size_t> package_lists;  // Most runs share one.
  for (TracedRun& traced : trace(lineage, request.runs, Direction::Upstream)) {
    make_public(traced.run, request);
    const RunNumber run = traced.run.number;
    const RunRecord& record = traced.run.record;
    params[run] = traced.run.params;
    Json& details = data["details"][std::to_string(run)] =
        details_json(lineage, traced, read_blob, kMostSources);
    const Digest environment =
        Digest::of(encode(record.result.host_inputs) +
                   (record.action ? encode(record.action->environment) + encode(record.action->trainer)
                                  : record.manifest));
    const auto [list, is_new] = package_lists.try_emplace(environment, package_lists.size());
    if (is_new) {
      data["packages"].push_back(packages_json(lineage, record));
    }
    details["packageList"] = list->second;
    for (const std::string& name : curve_names(lineage.database(), run)) {
      curves.push_back(fmt::format("[{},{}]", compact_text(name),
                                   curve_json(lineage.database(), run, name, {kBucketsInReport})));
    }
  }
  data["contrasts"] = contrasts_json(lineage, request.remove_params,
                                     transformed(params, [](const auto& entry) { return entry.first; }));
  for (Json& marks : data["marks"]) {
    std::erase_if(marks.get_ref<Json::array_t&>(),
                  [&](const Json& mark) { return !params.contains(mark[0]); });
  }
  return fmt::format(R"({{"table":{},"models":{},"curves":[{}],{})",
                     run_table_json(lineage, 0, INT64_MAX, &params), request.models, join(curves, ","),
                     compact_text(data).substr(1));
}

/// The embedded files with that ending, joined in the order of their names.
std::string page_part(std::string_view ending) {
  std::string text;
  for (const EmbeddedFile& file : report_page_files) {
    text.append(file.name.ends_with(ending) ? file.text : "");
  }
  return text;
}

/// `server` is whence the page may load data and images; empty for nowhere.
std::string page_with(std::string_view title, std::string_view server, std::string_view data) {
  std::string page = replace_all(replace_all(page_part(".html"), "/*TITLE*/", title), "/*SERVER*/", server);
  page = replace_all(replace_all(page, "/*STYLE*/", page_part(".css")), "/*SCRIPT*/",
                     page_part(".js") + "startPage();\n");
  // The data goes in last, and without a "<" that could end its element.
  return replace_all(page, "/*DATA*/", replace_all(data, "<", "\\u003c"));
}

}  // namespace

std::string report_page(Lineage& lineage, const PageRequest& request, const BlobReader& read_blob) {
  return page_with("mlbuild report", "", report_data(lineage, request, read_blob));
}

std::string live_page() {
  return page_with("mlbuild", "'self'", "null");
}

}  // namespace mlbuild
