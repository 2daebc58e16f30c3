#include "team/mlflow_copy.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <cmath>
#include <map>

#include "base/path.h"
#include "lineage/runs_csv.h"
#include "os/net/http.h"
#include "os/process/interrupt.h"
#include "store/privacy.h"

namespace mlbuild::team {
namespace {

using Json = nlohmann::json;
using Pairs = std::map<std::string, std::string>;

constexpr const char* kRunTag = "mlbuild.run";

// MLflow's limits.
constexpr size_t kLongestKey = 250;
constexpr size_t kLongestValue = 5000;
constexpr size_t kMostPairs = 100;
constexpr size_t kMostMetrics = 800;
constexpr int kPageSize = 1000;

/// MLflow takes a name only if it could be a relative path. A changed one ends in a digest, to stay unique.
std::string mlflow_key(const std::string& name) {
  std::string key = printable(name) == name && name.size() <= kLongestKey ? name : "";
  std::ranges::replace_if(
      key,
      [](unsigned char letter) {
        return std::isalnum(letter) == 0 && !contains("_-.:/ ", std::string(1, static_cast<char>(letter)));
      },
      '_');
  if (!key.empty() && key == name && key == normal_path(key) && !key.starts_with('/') &&
      !key.starts_with("..") && key != ".") {
    return key;
  }
  std::ranges::replace(key, '/', '_');
  std::ranges::replace(key, '.', '_');
  return key.substr(0, kLongestKey - 5) + "_" + Digest::of(name).hex().substr(0, 4);
}

Json pair_list(const Pairs& pairs) {
  Json list = Json::array();
  for (const auto& [name, value] : pairs) {
    list.push_back({{"key", mlflow_key(name)}, {"value", value.substr(0, kLongestValue)}});
  }
  return list;
}

class TrackingServer {
 public:
  TrackingServer(const std::string& uri, const Variables& variables)
      : uri_(uri.substr(0, uri.find_last_not_of('/') + 1)), variables_(variables) {
    if (!uri.starts_with("http://") && !uri.starts_with("https://")) {
      throw usage_error(quote(url_for_display(uri)) + " is not the address of a tracking server",
                        "it starts with http:// or https://; `mlflow server` serves a folder or a database");
    }
  }

  /// It is sent once, as a second try might make a second run.
  Json call(const std::string& method, const Json& body) const {
    throw_if_interrupted();
    HttpRequest request{.url = uri_ + "/api/2.0/mlflow/" + method,
                        .method = "POST",
                        .headers = {"Content-Type: application/json"},
                        .body = body.dump(-1, ' ', false, Json::error_handler_t::replace)};
    if (const std::optional<std::string> user = variables_.find("MLFLOW_TRACKING_USERNAME")) {
      request.credentials = *user + ":" + variables_.find("MLFLOW_TRACKING_PASSWORD").value_or("");
    } else if (const std::optional<std::string> token = variables_.find("MLFLOW_TRACKING_TOKEN")) {
      request.headers.push_back("Authorization: Bearer " + std::string(trim(*token)));
    }
    const HttpResponse response = send_request(request);
    Json answer = Json::parse(response.body, nullptr, false);
    if (response.error.empty() && answer.is_object()) {
      return answer;
    }
    const std::string cause = answer.contains("message") ? answer.at("message").dump()
                              : response.error.empty()   ? "its answer is not MLflow's"
                                                         : response.error;
    throw failure(fmt::format("{} at {} failed: {}", method, printable(url_for_display(uri_)), cause),
                  response.status == 401 || response.status == 403
                      ? "set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
                      : "");
  }

  /// Shows `take` all the runs or experiments that match, deleted ones too.
  void search(const std::string& kind, Json query, const std::function<void(const Json&)>& take) const {
    query["max_results"] = kPageSize;
    query[kind == "runs" ? "run_view_type" : "view_type"] = "ALL";
    do {
      const Json page = call(kind + "/search", query);
      std::ranges::for_each(page.value(kind, Json::array()), take);
      query["page_token"] = page.value("next_page_token", "");
    } while (!query["page_token"].get<std::string>().empty());
  }

 private:
  std::string uri_;
  const Variables& variables_;
};

/// A run on the server.
struct Copy {
  std::string id;
  bool is_complete = false;
  bool is_deleted = false;
  Pairs tags;
};

class Copier {
 public:
  Copier(const std::string& uri, Lineage& lineage, const Workspace& workspace, Store& store)
      : server_(uri, workspace.variables),
        lineage_(lineage),
        workspace_(workspace),
        privacy_(workspace, store) {
    Strings ids;
    server_.search("experiments", {}, [&](const Json& experiment) {
      ids.push_back(experiment.at("experiment_id"));
      experiments_[experiment.at("name")] = ids.back();
    });
    for (size_t first = 0; first < ids.size(); first += kMostPairs) {
      const std::span<const std::string> some =
          std::span(ids).subspan(first, std::min(kMostPairs, ids.size() - first));
      server_.search("runs",
                     {{"experiment_ids", Strings(some.begin(), some.end())},
                      {"filter", fmt::format("tags.`{}` LIKE '%'", kRunTag)}},
                     std::bind_front(&Copier::remember, this));
    }
  }

  void copy(RunNumber number, MlflowCopy& counts) {
    StoredRun run = lineage_.summary(number);
    if (is_under_way(run.record.status)) {
      ++counts.under_way;
      return;
    }
    Copy& copy = copies_[run.record.result.run];
    if (copy.is_complete) {
      ++counts.already_there;
    } else {
      run = lineage_.run(number);
      copy_whole(run, copy);
      ++counts.copied;
    }
    for (const auto& [key, value] : Pairs{{"mlbuild.tags", join(run.tags, " ")},
                                          {"mlflow.note.content", run.note.substr(0, kLongestValue)}}) {
      // A description that was edited on the server stays.
      const std::string copied = "mlbuild.copied." + key;
      if (const std::string digest = value.empty() ? "" : Digest::of(value).hex();
          !copy.is_deleted && copy.tags[copied] != digest) {
        server_.call("runs/log-batch",
                     {{"run_id", copy.id}, {"tags", pair_list({{key, value}, {copied, digest}})}});
      }
    }
  }

 private:
  void remember(const Json& run) {
    const Json& info = run.at("info");
    Copy copy{info.at("run_id"), info.value("status", "") != "RUNNING",
              info.value("lifecycle_stage", "") == "deleted"};
    for (const Json& tag : run.at("data").at("tags")) {
      copy.tags[tag.at("key")] = tag.value("value", "");
    }
    if (copy.is_complete || !copy.is_deleted) {
      copies_[copy.tags[kRunTag]] = copy;
    }
  }

  std::string experiment_of(const StoredRun& run) {
    const std::string name = run.experiment.empty()
                                 ? workspace_.variables.find("MLFLOW_EXPERIMENT_NAME").value_or("mlbuild")
                                 : run.experiment;
    if (!experiments_.contains(name)) {
      experiments_[name] = server_.call("experiments/create", {{"name", name}}).at("experiment_id");
    }
    return experiments_.at(name);
  }

  void log_in_batches(const Copy& copy, const char* kind, size_t count, size_t most,
                      const std::function<Json(size_t)>& item) {
    for (size_t first = 0; first < count; first += most) {
      Json batch = Json::array();
      for (size_t i = first; i < std::min(count, first + most); ++i) {
        batch.push_back(item(i));
      }
      server_.call("runs/log-batch", {{"run_id", copy.id}, {kind, std::move(batch)}});
    }
  }

  /// The times only keep the order.
  void log_metrics(const StoredRun& run, const Copy& copy) {
    Metrics points = lineage_.history(run.number);
    std::map<std::string, Metric> last;
    for (Metric& point : points) {
      const auto [before, is_first] = last.try_emplace(point.name, point);
      point.step = point.step != Metric::kNoStep ? point.step : is_first ? 0 : before->second.step + 1;
      before->second = point;
    }
    for (const Metric& metric : run.record.result.metrics) {
      if (!last.contains(metric.name)) {
        points.push_back({metric.name, metric.value, std::max<int64_t>(metric.step, 0)});
      }
    }
    log_in_batches(copy, "metrics", points.size(), kMostMetrics, [&](size_t i) {
      const double value = points[i].value;
      return Json{{"key", mlflow_key(points[i].name)},
                  {"value", std::isfinite(value) ? Json(value)
                                                 : Json(std::isnan(value) ? "NaN"
                                                        : value > 0       ? "Infinity"
                                                                          : "-Infinity")},
                  {"step", points[i].step},
                  {"timestamp", run.record.started_ms + static_cast<int64_t>(i)}};
    });
  }

  void copy_whole(const StoredRun& run, Copy& copy) {
    const RunRecord record = privacy_.public_record(run.record);
    Masker masker(privacy_.secrets_of(run.record, privacy_.private_settings(run.record)));
    const std::string label = masker.text(record.label);
    // Points that are sent twice would be there twice, or be refused.
    if (!copy.id.empty()) {
      server_.call("runs/delete", {{"run_id", copy.id}});
    }
    Pairs tags{{kRunTag, record.result.run},
               {"mlbuild.target", label},
               {"mlbuild.error", masker.text(record.error)},
               {"mlbuild.git_state", record.git.state},
               {"mlflow.user", record.user},
               {"mlflow.source.git.commit", record.git.commit},
               {"mlflow.source.git.branch", record.git.branch}};
    std::erase_if(tags, [](const auto& tag) { return tag.second.empty(); });
    const Json made = server_.call("runs/create", {{"experiment_id", experiment_of(run)},
                                                   {"run_name", label.substr(0, kLongestKey)},
                                                   {"user_id", record.user},
                                                   {"start_time", record.started_ms},
                                                   {"tags", pair_list(tags)}});
    copy = {made.at("run").at("info").at("run_id")};
    Pairs params;
    for (const Fact& param : record.result.logged_params) {
      params[param.name] = masker.text(param.value);
    }
    for (const Manifest::Field& field : Manifest(record.manifest).parse()) {
      if (field.kind == "param") {
        params[field.name] = masker.text(csv_param(field.value));
      }
    }
    const Json list = pair_list(params);
    log_in_batches(copy, "params", list.size(), kMostPairs, [&](size_t i) { return list[i]; });
    log_metrics(run, copy);
    const double seconds = std::isnan(record.result.seconds) ? 0 : record.result.seconds;
    server_.call("runs/update", {{"run_id", copy.id},
                                 {"status", record.status == RunStatus::Done     ? "FINISHED"
                                            : record.status == RunStatus::Failed ? "FAILED"
                                                                                 : "KILLED"},
                                 {"end_time", record.started_ms + std::llround(1000 * seconds)}});
  }

  TrackingServer server_;
  Lineage& lineage_;
  const Workspace& workspace_;
  Privacy privacy_;
  Pairs experiments_;                   ///< Their ids, by name.
  std::map<std::string, Copy> copies_;  ///< By mlbuild's id.
};

}  // namespace

MlflowCopy copy_to_mlflow(const std::string& uri, const RunNumbers& runs, Lineage& lineage,
                          const Workspace& workspace, Store& store) {
  try {
    Copier copier(uri, lineage, workspace, store);
    MlflowCopy counts;
    for (const RunNumber run : runs) {
      copier.copy(run, counts);
    }
    return counts;
  } catch (const Json::exception& error) {
    throw failure(
        fmt::format("the answer of {} is not MLflow's: {}", printable(url_for_display(uri)), error.what()));
  }
}

}  // namespace mlbuild::team
