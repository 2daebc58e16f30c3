#include "worker/outputs/client_reports.h"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "base/units.h"
#include "os/libraries/sqlite.h"
#include "worker/staging/staging.h"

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

std::vector<MlflowArtifacts> find_mlflow_artifacts(const std::string& folder) {
  const std::string path = join_path(folder, kMlflowDatabase);
  if (!link_status_of(path).is_file()) {
    return {};
  }
  sqlite::Database database(path, sqlite::Database::Mode::Existing);
  std::vector<MlflowArtifacts> artifacts;
  const bool has_several = database.value<int64_t>("SELECT count(*) FROM runs").value_or(0) > 1;
  sqlite::Rows runs = database.query("SELECT artifact_uri FROM runs ORDER BY rowid");
  for (std::string uri; runs.next(uri);) {
    artifacts.push_back({uri, has_several ? fmt::format("run-{}", artifacts.size() + 1) : ""});
  }
  if (database.value<int64_t>("SELECT 1 FROM sqlite_master WHERE name = 'logged_models'")) {
    std::map<std::string, int> seen;
    sqlite::Rows models = database.query("SELECT artifact_location, name FROM logged_models ORDER BY rowid");
    for (std::string uri, name; models.next(uri, name);) {
      const std::string safe = is_name(name) ? name : "model";
      const int count = ++seen[safe];
      artifacts.push_back({uri, count > 1 ? fmt::format("models/{}.{}", safe, count) : "models/" + safe});
    }
  }
  return artifacts;
}

void collect_mlflow_artifacts(const std::vector<MlflowArtifacts>& artifacts, const std::string& folder,
                              const StepView& view, const Action& action) {
  const Output* output = find_named(action.outputs, "artifacts");
  const std::string declared =
      output != nullptr ? fmt::format("{}/{}/{}", folder, kOutputTree, output->path) : "";
  const std::string top = link_status_of(declared).is_folder() ? declared : join_path(folder, "artifacts");
  // The step may have left links.
  const auto is_inside = [&](const std::string& path) {
    return is_within(real_path(path), real_path(folder));
  };
  for (const MlflowArtifacts& one : artifacts) {
    const std::string from = view.locate(normal_path(replace_all(one.folder, "file://", "")));
    if (!status_of(from).is_folder() || !is_inside(from) || is_within(from, join_path(folder, kOutputTree)) ||
        list_folder(from).empty()) {
      continue;
    }
    const std::string to = join_path(top, one.place);
    if (link_status_of(top + "/models").is_link()) {
      return;
    }
    make_folders(to);
    for (const FolderEntry& entry : list_folder(from)) {
      const std::string place = join_path(to, entry.name);
      // What the step wrote there itself stays.
      if (is_inside(to) && !link_status_of(place).exists()) {
        rename_file(join_path(from, entry.name), place);
      }
    }
  }
}

}  // namespace mlbuild
