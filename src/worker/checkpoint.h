#pragma once

#include <string>

#include "cache/python_edit_analyzer.h"
#include "environment/host/host.h"
#include "execution/outcome.h"
#include "worker/attempt.h"

namespace mlbuild {

/// The checkpoint of one attempt at an action, whose key's lock the caller holds. While its step is
/// unfinished it is a folder in the store; when the step succeeds, one that grows becomes part of the result.
class Checkpoint {
 public:
  /// For a build it starts from an earlier attempt, else from a finished step that it grows from, else empty.
  /// `watches` says whether steps can be watched here.
  Checkpoint(const Job& job, Store& store, Host& host, PythonEditAnalyzer& analyzer,
             std::function<bool()> supports_tracing);

  CheckpointFiles files() const;
  Resumption resumption() const;

  /// What the step writes from now on is not to be resumed from. The next attempt says why.
  void spoil(const std::string& cause);

  /// Adds what the earlier runs used to the outcome's host inputs, and keeps the folder for the next attempt.
  void close(Outcome& outcome);

  /// After a success: stores a copy of the folder, if it can seed later steps.
  Content store(bool sync);

  /// Removes the folder. Until the result is stored, it is all that would outlast a kill.
  void remove();

  /// Moves what the step saved to the folder of that run.
  void keep_as_leftovers(const std::string& run);

 private:
  /// What the folder's content depends on, beyond the key.
  struct Origin {
    Strings runs;
    ObservedInputs used;
    bool observed = true;

    // For an attempt that is killed before `close`, whose trace is then read instead.
    bool open = false;
    int64_t started_ms = 0;
    Strings search_path;
    Digest unused;
    ObservedInputs guessed;

    std::string spoiled;  ///< Why nothing may resume from it; empty if something may.

    ObservedInputs used_of_workspace;
    std::shared_ptr<const Tree> readable;  ///< What a killed attempt was shown.

    static auto fields(auto& self) {
      return std::tie(self.runs, self.used, self.observed, self.open, self.started_ms, self.search_path,
                      self.unused, self.guessed, self.spoiled, self.used_of_workspace, self.readable);
    }
  };

  bool resume_unfinished();
  /// Both say why the checkpoint in `folder` cannot be used here and now; empty if it can.
  std::string mismatch(const std::string& folder, Origin& origin) const;
  std::string close_killed_attempt(const std::string& folder, Origin& origin) const;
  bool seed_from_finished();
  std::optional<ObservedInputs> inputs_if_they_hold(const Result& result) const;
  std::optional<ObservedInputs> load(const Digest& set) const;
  std::string workspace_mismatch(const ObservedInputs& used) const;
  void write_origin() const;
  void give_up(const std::string& cause);
  std::string data_folder() const;

  const Job& job_;
  const Action& action_;
  Store& store_;
  Host& host_;
  PythonEditAnalyzer& analyzer_;
  std::function<bool()> supports_tracing_;
  std::string folder_;
  Origin origin_;
  Strings notes_;
};

}  // namespace mlbuild
