#pragma once

#include <optional>

#include "cli/commit_check.h"
#include "lineage/recorder.h"

namespace mlbuild::cli {

/// Connects the engine to the lineage database and, through its base, to git.
class LineageHistory : public CommitCheck {
 public:
  explicit LineageHistory(const Workspace& workspace)
      : CommitCheck(workspace), database_(workspace.lineage_file()) {}

  /// Starts the build's record. Until then it only reads, as a dry run must.
  void begin(BuildStart start) { recorder_.emplace(database_, std::move(start)); }

  /// After `begin`.
  Recorder& recorder() { return recorder_.value(); }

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
  void run_ended(const RunDetails& details) override { recorder().run_ended(details); }
  void run_found(const RunDetails& details) override { recorder().run_found(details); }
  void outputs_placed(const std::string& label, const std::string& run) override {
    recorder().outputs_placed(label, run);
  }
  void members_placed(const std::string& label, const Strings& members) override {
    recorder().members_placed(label, members);
  }

 private:
  const std::string database_;
  Baselines baselines_{database_};
  std::optional<Recorder> recorder_;
};

}  // namespace mlbuild::cli
