#pragma once

#include <mutex>
#include <optional>

#include "base/lazy.h"
#include "engine/events.h"
#include "lineage/recorder.h"
#include "workspace/git/git.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {

/// Connects the engine to the lineage database, and tells it whether a run's code is in a git commit.
class LineageHistory : public BuildHistory {
 public:
  explicit LineageHistory(const Workspace& workspace) : workspace_(workspace) {}

  /// Starts the build's record. Until then it only reads, as a dry run must.
  void begin(BuildStart start);

  /// After `begin`.
  Recorder& recorder() { return recorder_.value(); }

  GitState repository_state() override { return git_->state(); }
  GitState git_state(const Target& target, const Job& job) override;
  bool commit_has(const std::vector<UsedInput>& sources) override;

  std::optional<Previous> previous(const std::string& label) override {
    std::optional<Baseline> baseline = baselines_.of(label);
    if (!baseline) {
      return std::nullopt;
    }
    return Previous{Manifest(std::move(baseline->manifest)), baseline->last_run_failed};
  }

  std::string placed_run(const std::string& label) override { return baselines_.placed_run(label); }
  ObservedInputs observed_inputs(const Digest& set) override { return baselines_.observed_inputs(set); }
  void run_started(const RunRecord& record) override { recorder().run_started(record); }
  void run_progressed(const std::string& run, const RunProgress& progress) override {
    recorder().run_progressed(run, progress);
  }
  void run_ended(const RunDetails& details) override { recorder().run_ended(details); }
  void run_found(const RunDetails& details) override { recorder().run_found(details); }
  void run_reused(const std::string& run) override { recorder().run_reused(run); }
  void result_uploaded(const std::string& run) override { recorder().result_uploaded(run); }
  void outputs_placed(const std::string& label, const std::string& run) override {
    recorder().outputs_placed(label, run);
  }
  void members_placed(const std::string& label, const Strings& members) override {
    recorder().members_placed(label, members);
  }

 private:
  GitSnapshot snapshot_git() const;

  const Workspace& workspace_;
  Lazy<GitSnapshot> git_{[this] { return snapshot_git(); }};
  std::mutex git_mutex_;  ///< For comparisons with it.
  Baselines baselines_{workspace_.lineage_file()};
  std::optional<Recorder> recorder_;
};

}  // namespace mlbuild::cli
