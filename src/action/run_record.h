#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "action/content.h"
#include "action/manifest.h"
#include "base/text.h"

namespace mlbuild {

/// One reported value of a metric.
struct Metric {
  static constexpr int64_t kNoStep = -1;

  std::string name;
  double value = 0;
  int64_t step = kNoStep;

  static auto fields(auto& self) { return std::tie(self.name, self.value, self.step); }
};

using Metrics = std::vector<Metric>;

struct UsedInput {
  std::string role;    ///< "source" or "input".
  std::string name;    ///< A source's path, or an input's name.
  std::string origin;  ///< A path from the root, an absolute path, or `label#output`.
  Content content;
  std::string producer;  ///< The run that made it, if one did.

  static auto fields(auto& self) {
    return std::tie(self.role, self.name, self.origin, self.content, self.producer);
  }
};

struct MadeOutput {
  std::string name;
  std::string path;
  Content content;

  static auto fields(auto& self) { return std::tie(self.name, self.path, self.content); }
};

/// Something of the host that a step used or looked for, and how it was then.
struct ObservedInput {
  enum class Kind : uint8_t {
    File,      ///< `name` is a path, which may be missing.
    Listing,   ///< `name` is a folder whose names the step read.
    Program,   ///< `name` was looked up on PATH, and found at `detail`.
    Anchor,    ///< The program `name` read files beside itself, so its folder matters too.
    Module,    ///< Python looked for `detail` in the folder `name`.
    Variable,  ///< `name` chose which version of a tool ran.
  };

  Kind kind = Kind::File;
  std::string name;
  std::string detail;
  Digest state;  ///< Zero if it was not there.

  auto operator<=>(const ObservedInput&) const = default;
  static auto fields(auto& self) { return std::tie(self.kind, self.name, self.detail, self.state); }
};

/// Sorted. Many results share one set, so records name it by its digest.
using ObservedInputs = std::vector<ObservedInput>;

/// A detail of a run that is not part of its key, such as the processor's model.
struct Fact {
  std::string name;
  std::string value;

  static auto fields(auto& self) { return std::tie(self.name, self.value); }
};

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

  static auto fields(auto& self) {
    return std::tie(self.run, self.key, self.outputs, self.metrics, self.host_inputs, self.observed, self.log,
                    self.seconds, self.logged_params, self.cost, self.searched_working_folder);
  }
};

/// One run of a step. The store keeps it as the cached result, so a hit brings its lineage along.
struct RunRecord {
  Result result;
  std::string label;
  std::string manifest;
  std::string status;  ///< "done", "failed" or "cancelled".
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

  static auto fields(auto& self) {
    return std::tie(self.result, self.label, self.manifest, self.status, self.error, self.reasons,
                    self.inputs, self.history, self.checkpoint, self.continues, self.started_ms, self.user,
                    self.host, self.git, self.facts);
  }
};

/// A record with the larger things that it names by digest.
struct RunDetails {
  RunRecord record;
  Metrics history;
  std::shared_ptr<const ObservedInputs> host_inputs;
  std::vector<std::pair<Digest, std::shared_ptr<const Tree>>> trees;
};

}  // namespace mlbuild
