#include "exec/client_reports.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/path.h"
#include "base/units.h"
#include "exec/metrics.h"
#include "exec/staging.h"
#include "os/sqlite.h"

namespace mlbuild {

HypertuneReader::HypertuneReader(const std::string& folder) : path_(join_path(folder, kHypertuneFile)) {}

void HypertuneReader::look() {
  const FileStatus status = link_status_of(path_);
  std::string text = status.is_file() && status.size < 16 * kMiB ? try_read_file(path_).value_or("") : "";
  if (text == last_text_) {
    return;
  }
  last_text_ = std::move(text);
  for (const std::string_view line : split(last_text_, '\n')) {
    nlohmann::json report = nlohmann::json::parse(line, nullptr, false);
    if (report.is_object() && seen_.insert(Digest::of(line)).second) {
      report["step"] = report["global_step"];
      for (const char* key : {"global_step", "timestamp", "trial", "checkpoint_path"}) {
        report.erase(key);
      }
      lines_ += report.dump() + "\n";
    }
  }
}

MlflowReport read_mlflow(const std::string& folder) {
  const std::string path = join_path(folder, kMlflowDatabase);
  if (!link_status_of(path).is_file()) {
    return {};
  }
  sqlite::Database database(path, sqlite::Database::Mode::Existing);
  // MLflow gives step 0 to a metric that was logged without one.
  sqlite::Rows metrics = database.query(
      "SELECT key, iif(is_nan, NULL, value), iif(max(step) OVER (PARTITION BY key) > 0, step, -1) "
      "FROM metrics ORDER BY step, timestamp, rowid");
  Metrics history;
  for (Metric metric; metrics.next(metric.name, metric.value, metric.step);) {
    history.push_back(metric);
  }
  MlflowReport report{metric_lines(history), {}};
  sqlite::Rows params = database.query("SELECT key, value FROM params ORDER BY rowid");
  for (Fact param; params.next(param.name, param.value);) {
    put_named(report.params, param);
  }
  return report;
}

bool collect_mlflow_artifacts(const std::string& folder, const Target& target) {
  const Output* output = find_named(target.outputs, "artifacts");
  const bool has_place = output != nullptr && output->shape == Output::Shape::Folder;
  const auto folders_in = [](const std::string& above) {
    Strings paths;
    for (const FolderEntry& entry :
         link_status_of(above).is_folder() ? list_folder(above) : std::vector<FolderEntry>()) {
      paths.push_back(join_path(above, entry.name));
    }
    return paths;
  };
  for (const std::string& experiment :
       folders_in(join_path(join_path(join_path(folder, kWorkTree), target.package()), "mlruns"))) {
    for (const std::string& run : folders_in(experiment)) {
      for (const std::string& artifact : folders_in(run + "/artifacts")) {
        const std::string place = has_place ? fmt::format("{}/{}/{}", folder, kOutputTree, output->path) : "";
        if (!has_place || !link_status_of(place).is_folder()) {
          return true;
        }
        remove_tree(join_path(place, file_name(artifact)));
        rename_file(artifact, join_path(place, file_name(artifact)));
      }
    }
  }
  return false;
}

}  // namespace mlbuild
