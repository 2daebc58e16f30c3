#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "action/action.h"
#include "os/fs/files.h"
#include "worker/step_view.h"

// What a step reports through the client libraries that existing scripts use, from files in its folder.
namespace mlbuild {

constexpr std::string_view kMlflowDatabase = "mlflow.db";
/// The Python hook makes this file if the script used another tracking store than that database.
constexpr std::string_view kOtherMlflowStore = "mlflow.db-elsewhere";
constexpr std::string_view kHypertuneFile = "hypertune.jsonl";

/// cloudml-hypertune rewrites its file at each report and keeps the last hundred, so it is read as the step
/// runs.
class HypertuneReader {
 public:
  explicit HypertuneReader(const std::string& folder);

  void look();
  /// All that was seen, as lines for a MetricsReader.
  const std::string& lines() const { return lines_; }

 private:
  std::string path_;
  std::string last_text_;
  std::unordered_set<Digest> seen_;
  std::string lines_;
};

struct MlflowArtifacts {
  std::string folder;  ///< As the step saw it.
  std::string place;   ///< Below the output.
};

/// The artifacts in the step's private tracking store. Empty if the step did not use it.
std::vector<MlflowArtifacts> find_mlflow_artifacts(const std::string& folder);

/// Moves them into the target's output `artifacts`, or without one to where they are kept as leftovers.
void collect_mlflow_artifacts(const std::vector<MlflowArtifacts>& artifacts, const std::string& folder,
                              const StepView& view, const Action& action);

}  // namespace mlbuild
