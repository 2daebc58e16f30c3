#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "action/action.h"
#include "action/content.h"
#include "action/manifest.h"
#include "action/metric_history.h"
#include "action/observed_input.h"
#include "base/named_enum.h"
#include "base/text.h"

namespace mlbuild {

/// When a step wrote an output, in nanoseconds. No key covers that.
struct OutputTimes {
  int64_t own = 0;               ///< Zero if it is not known.
  std::vector<int64_t> entries;  ///< For a small folder, one for each entry of its tree.
  Content blob;  ///< For a large folder, which would slow down no-op builds: that list, encoded.

  static auto fields(auto& self) { return std::tie(self.own, self.entries, self.blob); }
};

struct MadeOutput {
  std::string name;  ///< Empty for what an observed step wrote besides its declared outputs.
  std::string path;
  Content content;
  OutputTimes times;

  static auto fields(auto& self) { return std::tie(self.name, self.path, self.content, self.times); }
};

/// The outputs that the target declares, and that other targets and models are made from. They come first.
inline std::span<const MadeOutput> named_outputs(const std::vector<MadeOutput>& outputs) {
  return {outputs.begin(), std::ranges::find(outputs, "", &MadeOutput::name)};
}

inline std::span<const MadeOutput> unnamed_outputs(const std::vector<MadeOutput>& outputs) {
  return std::span(outputs).subspan(named_outputs(outputs).size());
}

/// Leaves only the named ones, and returns the others.
inline std::vector<MadeOutput> take_unnamed_outputs(std::vector<MadeOutput>& outputs) {
  const std::span<const MadeOutput> unnamed = unnamed_outputs(outputs);
  std::vector<MadeOutput> taken(unnamed.begin(), unnamed.end());
  outputs.resize(outputs.size() - taken.size());
  return taken;
}

/// A detail of a run that is not part of its key, such as the processor's model.
struct Fact {
  std::string name;
  std::string value;

  static auto fields(auto& self) { return std::tie(self.name, self.value); }
};

/// The fact that marks an accepted result in the lineage. Its value is the id of the run that it stands for.
constexpr std::string_view kAcceptedFact = "accepted_from";

/// With a tracked path after it, the name of the fact that holds the version which the run read.
constexpr std::string_view kDataFact = "data:";

/// With an output's name after it, the name of the fact that holds the path which its glob matched.
constexpr std::string_view kWroteFact = "wrote:";

struct GitState {
  std::string commit;  ///< Empty outside a repository and on an unborn branch.
  std::string branch;
  std::string state;  ///< "clean", "dirty", "unborn", or empty outside a repository.

  static auto fields(auto& self) { return std::tie(self.commit, self.branch, self.state); }
};

/// What later builds and dependents need of a successful run.
struct Result {
  std::string run;  ///< The run's id, unique across machines.
  ActionKey key;
  std::vector<MadeOutput> outputs;
  Metrics metrics;  ///< The last value of each.
  Digest host_inputs;
  bool observed = true;  ///< False if the host inputs were guessed from the command.
  Digest log;
  double seconds = 0;
  std::vector<Fact> logged_params;  ///< What it told MLflow, sorted by name.
  double cost = 0;                  ///< At its executor's price.

  /// False for a result of a version that took outputs from their placeholders alone.
  bool searched_working_folder = false;

  Digest workspace_inputs;  ///< What it used through `may_read`.

  /// Set if nothing ran: the user accepted the result of that run for edited sources.
  std::string accepted_from;

  /// False for a result of a version that gave one metric for folders such as fold_0 and fold_1.
  bool keeps_folds_apart = false;

  /// With `may_read`, a digest of the key and of what was at the paths that the step used. Zero without it,
  /// and in a result of a version that kept all of a key's results together.
  ActionKey strong_key;

  Digest file_order;  ///< Of its FileOrder, if its code asks for files' times.

  /// What the result is stored under.
  ActionKey storage_key() const { return strong_key.digest ? strong_key : key; }

  /// Whether two results of one key hold in the same circumstances.
  bool has_same_inputs(const Result& other) const {
    return host_inputs == other.host_inputs && workspace_inputs == other.workspace_inputs &&
           file_order == other.file_order;
  }

  static auto fields(auto& self) {
    return std::tie(self.run, self.key, self.outputs, self.metrics, self.host_inputs, self.observed, self.log,
                    self.seconds, self.logged_params, self.cost, self.searched_working_folder,
                    self.workspace_inputs, self.accepted_from, self.keeps_folds_apart, self.strong_key,
                    self.file_order);
  }
};

/// Of a run or of a build.
enum class RunStatus : uint8_t {
  Running,
  Queued,
  Done,
  Failed,
  Cancelled,
  Lost,     ///< The run's build died before it ended.
  Stopped,  ///< A sweep ended it early, as a poor trial.
};

constexpr std::array<std::string_view, 7> value_names(RunStatus /*status*/) {
  return {"running", "queued", "done", "failed", "cancelled", "lost", "stopped"};
}

inline bool is_under_way(RunStatus status) {
  return status == RunStatus::Running || status == RunStatus::Queued;
}

/// One run of a step. The store keeps it as the cached result, so a hit brings its lineage along.
struct RunRecord {
  Result result;
  std::string label;
  std::string manifest;
  RunStatus status = RunStatus::Running;
  std::string error;
  Strings reasons;
  std::vector<UsedInput> inputs;
  Digest history;      ///< The encoded Metrics that it reported.
  Content checkpoint;  ///< What it left for a step that continues it.
  Strings continues;   ///< The runs whose checkpoint it started from.
  int64_t started_ms = 0;
  std::string user;
  std::string host;
  GitState git;
  std::vector<Fact> facts;
  std::shared_ptr<const Action> action;  ///< Null in a record of the first release; see `action_of`.

  static auto fields(auto& self) {
    return std::tie(self.result, self.label, self.manifest, self.status, self.error, self.reasons,
                    self.inputs, self.history, self.checkpoint, self.continues, self.started_ms, self.user,
                    self.host, self.git, self.facts, self.action);
  }
};

/// A record with the larger things that it names by digest.
struct RunDetails {
  RunRecord record;
  MetricHistory history;
  std::shared_ptr<const ObservedInputs> host_inputs;
  std::vector<std::pair<Digest, std::shared_ptr<const Tree>>> trees;
  std::shared_ptr<const ObservedInputs> workspace_inputs;
};

}  // namespace mlbuild
