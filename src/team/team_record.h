#pragma once

#include "action/run_progress.h"
#include "lineage/annotations.h"
#include "store/shared/shared_blobs.h"
#include "workspace/workspace.h"

// What the team's list of runs holds. Each entry of the SharedLog names one encoded TeamRecord.
namespace mlbuild::team {

constexpr std::string_view kFormat = "mlbuild team record 1";

struct SharedRun {
  RunRecord record;  ///< Without what is private.
  std::string experiment;
  MetricHistory history;
  std::vector<UsagePoint> usage;
  std::vector<StepTime> step_times;
  std::vector<SharedBlob> details;  ///< Its host inputs and the listings of its folders, for the lineage.
  std::vector<SharedBlob> files;    ///< Its log and its code, which are fetched when needed.

  static auto fields(auto& self) {
    return std::tie(self.record, self.experiment, self.history, self.usage, self.step_times, self.details,
                    self.files);
  }
};

/// A record has either a run, whose id is the entry's, or an annotation.
struct TeamRecord {
  std::string format;
  std::string project;
  std::string id;
  std::optional<SharedRun> run;
  std::optional<Annotation> annotation;

  static auto fields(auto& self) {
    return std::tie(self.format, self.project, self.id, self.run, self.annotation);
  }
};

/// What the lineage calls the list of the workspace's shared cache.
inline std::string name_of_list(const Workspace& workspace) {
  return Digest::of(url_for_display(workspace.cache.remote) + "\n" + workspace.cache.project)
      .hex()
      .substr(0, 12);
}

/// The same, or nothing if the workspace uploads nothing.
inline std::string name_to_queue_for(const Workspace& workspace) {
  return workspace.cache.remote.empty() || workspace.cache.read_only ? "" : name_of_list(workspace);
}

}  // namespace mlbuild::team
