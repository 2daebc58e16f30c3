#pragma once

#include <memory>
#include <optional>

#include "cli/commit_check.h"
#include "engine/events.h"
#include "lineage/recorder.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {

/// Connects the engine to the lineage database and to git.
class LineageHistory : public BuildHistory {
 public:
  explicit LineageHistory(const Workspace& workspace);

  /// Starts the build's record. Until then it only reads, as a dry run must.
  void begin(BuildStart start);

  /// After `begin`.
  int64_t number() { return recorder_.value().number(); }

  std::optional<Previous> previous(const std::string& label) override;
  std::string placed_run(const std::string& label) override { return baselines_.placed_run(label); }
  ObservedInputs observed_inputs(const Digest& set) override { return baselines_.observed_inputs(set); }
  void members_placed(const std::string& label, const Strings& members) override;
  GitState git_state(const Target& target, const Job& job) override { return git_.state_for(target, job); }
  bool commit_has(const std::string& commit, const std::vector<UsedInput>& sources) override {
    return git_.commit_has(commit, sources);
  }
  void run_started(const RunRecord& record) override;
  void run_ended(const RunDetails& details) override;
  void run_found(const RunDetails& details) override;
  void outputs_placed(const std::string& label, const std::string& run) override;

  /// Returns the build's number once all is written; nothing for a dry run.
  std::optional<int64_t> finish(const BuildEnd& end);

 private:
  const Workspace& workspace_;
  Baselines baselines_;
  std::optional<Recorder> recorder_;
  CommitCheck git_;
};

}  // namespace mlbuild::cli
