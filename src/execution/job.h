#pragma once

#include <optional>
#include <string>
#include <vector>

#include "action/credentials.h"
#include "action/file_time.h"
#include "action/run_progress.h"
#include "action/run_record.h"
#include "base/error.h"
#include "environment/declared/installed_environment.h"
#include "execution/cpu_share.h"
#include "metrics/median_rule.h"
#include "os/process/variables.h"
#include "store/scan.h"
#include "workspace/workspace_view.h"

namespace mlbuild {

class StepNode;

/// Where this machine has one of an action's files.
struct LocalFile {
  std::string
      path;   ///< The user's own file; or, for a stored one, a spare copy in mlbuild-out, if there is one.
  Scan scan;  ///< Of the user's own file.
  bool is_stored = true;
  bool is_share =
      false;          ///< `scan` has only some of the folder's files, so they are copied and never mounted.
  OutputTimes times;  ///< Of another step's output.
};

/// What a step needs and a record must not hold.
struct Credentials {
  std::vector<Named<std::string>> passed;  ///< The values of `pass_env`, and of what an observed step names.
  Strings urls;                            ///< Whole; empty to use the action's.
  std::optional<Recipe> recipe;            ///< Whole; absent to use the action's.
  Secrets masked;  ///< The credentials in the action's command, params and `env`, and among `passed`.

  static auto fields(auto& self) { return std::tie(self.passed, self.urls, self.recipe, self.masked); }
};

/// A request to run an action once.
struct Job {
  static constexpr double kUsualGraceSeconds = 5;  ///< From SIGTERM to SIGKILL.

  enum class Purpose : uint8_t {
    Build,    ///< The step resumes from a checkpoint, if there is one.
    Rebuild,  ///< The step starts with an empty checkpoint.
    Repeat,   ///< To compare with an earlier run. It leaves checkpoints alone, and gives no result to cache.
    Retry,    ///< Of a rebuild. It resumes from the checkpoint of that, and from no finished run's.
  };

  Action action;
  Credentials credentials;
  std::string run;  ///< The id.
  Purpose purpose = Purpose::Build;
  std::optional<InstalledEnvironment> environment;  ///< If another process has installed it.
  bool exact = false;    ///< Every byte of what an earlier run read counts, and no accepted edit does.
  std::string checkout;  ///< Tells the checkouts apart that share a store or a cluster.
  CpuShare cpu_share;
  std::shared_ptr<const ShownTimes> times;  ///< Null unless it is shown code that asks for files' times.
  WorkspaceView view;
  std::vector<Named<std::string>> scrape;       ///< The target's patterns, for its live metrics.
  std::shared_ptr<const MedianRule> stop_rule;  ///< For a trial that may be stopped early.

  // The rest means something on one machine only.
  Manifest manifest;
  ActionKey key;
  std::vector<LocalFile> local;    ///< For each of the action's files.
  std::string readable_folder;     ///< Where the action's readable files are; empty if they are stored.
  FileDigests* digests = nullptr;  ///< For the lazy files there.
  bool has_waited = false;  ///< Its build is detached, so results for later states of those files may exist.

  /// The entries, by their paths from the root, of the version of a tracked path that is not on the disk.
  std::function<Tree(const std::string&)> absent_data;

  /// By their paths, the files that stand for those of git which a commit or a checkout changes.
  std::vector<Named<std::string>> git_files;

  /// The discovery run of `mlbuild add`, whose step may write over its inputs.
  bool is_discovery = false;
  bool refuses_input = false;  ///< The step is stopped if it reads standard input.

  bool keeps_failed_folder = false;  ///< Whole, with its sources and inputs.
  Strings gpus;
  std::string log_path;
  double grace_seconds = kUsualGraceSeconds;  ///< After an interrupt.
  bool is_remote = false;    ///< The variables here are the executor's, not those of the user's shell.
  bool is_in_pod = false;    ///< If it cannot be watched, the build tracks the pod's whole image.
  StepNode* node = nullptr;  ///< Set if the step has several.

  int threads() const { return action.has_auto_cpus() ? std::max(cpu_share.threads, 1) : action.cpus; }

  /// Call it when the action is complete. Files that have no place on this machine are taken to be stored.
  void derive_key() {
    manifest = manifest_of(action);
    key = manifest.key();
    local.resize(action.files.size());
  }

  /// The key together with all that `may_read` shows. What a step will use is not known before it has run, so
  /// locks and checkpoints go by this.
  ActionKey snapshot_key() const;

  /// The manifest and the action as records have them. The key is that of the true ones.
  Manifest recorded_manifest() const;
  Action recorded_action() const;

  /// All that the step is given and must not show, with the caller's values of its declared secrets.
  Secrets secrets(const Variables& variables) const;

  PinnedEnvironment environment_to_install() const {
    return {credentials.recipe.value_or(action.environment.value().recipe), action.environment.value().pins};
  }

  static auto fields(auto& self) {
    return std::tie(self.action, self.credentials, self.run, self.purpose, self.environment, self.exact,
                    self.checkout, self.cpu_share, self.times, self.view, self.scrape, self.stop_rule);
  }
};

/// How much a running step has done.
struct Progress {
  double done = 0;
  double total = 0;  ///< 0 if unknown.
  bool in_bytes = false;
  Metrics latest;
  bool in_shares = false;
  std::vector<UsagePoint> usage = {};  ///< The last sample.
  Metrics points =
      {};  ///< Logged since the last report. They stay on this machine, as a report may be missed.

  static auto fields(auto& self) {
    return std::tie(self.done, self.total, self.in_bytes, self.latest, self.usage);
  }
};

/// What a step takes over from earlier runs.
struct Resumption {
  Strings notes;  ///< What was resumed, and what could not be, in words.
  Strings runs;   ///< The runs that wrote its checkpoint.

  static auto fields(auto& self) { return std::tie(self.notes, self.runs); }
};

/// Told what happens to one job, on the thread that runs it.
class JobListener {
 public:
  virtual ~JobListener() = default;

  /// The job waits for a machine.
  virtual void queued() {}
  /// `output_folder` says where its outputs can be watched; empty if that is not on this machine.
  virtual void started(const Resumption& /*resumption*/, const std::string& /*output_folder*/) {}
  virtual void printed(std::string_view /*bytes*/) {}
  virtual void progressed(const Progress& /*progress*/) {}
  virtual void notice(const std::string& text) = 0;
};

/// A source is no longer as the action describes it. Nothing has run, so it can start again on a copy.
class SourceChanged : public Error {
 public:
  static constexpr int kMostFalseStarts = 5;

  explicit SourceChanged(const std::string& path)
      : Error(Kind::Failure, printable(path) + " kept changing as the step was about to start") {}
};

}  // namespace mlbuild
