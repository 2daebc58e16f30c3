#pragma once

#include <string>

#include "cache/validator.h"
#include "environment/host/host.h"
#include "execution/outcome.h"
#include "worker/attempt.h"

namespace mlbuild {

/// Notes a stored result whose checkpoint can start the action at a larger value of the param that grows.
void add_seed(const Action& action, const Value& reached, const ActionKey& storage_key,
              const StoreLayout& layout);

/// The checkpoint of one attempt at an action, whose job's lock the caller holds. While its step is
/// unfinished it is a folder in the store; when the step succeeds, one that grows becomes part of the result.
class Checkpoint {
 public:
  /// For a build it starts from an earlier attempt, else from a finished step that it grows from, else empty.
  Checkpoint(const Job& job, Store& store, Host& host, const Validator& validator, HostProbe& probe);

  CheckpointFiles files() const;
  Resumption resumption() const;

  /// What the step writes from now on is not to be resumed from. The next attempt says why.
  void spoil(const std::string& cause);

  /// Adds what the earlier runs used to the outcome's host inputs, and keeps the folder for the next attempt.
  void close(Outcome& outcome);

  /// After a success: stores a copy of the folder, if it can seed later steps.
  Content store(const Outcome& outcome);

  /// Removes the folder. Until the result is stored, it is all that would outlast a kill.
  void remove() { store_.remove_folder(folder_); }

  /// Moves what the step saved to the folder of that run.
  void keep_as_leftovers(const std::string& run) { keep_as_leftovers(folder_, run); }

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
    Digest unused;  ///< Keeps its place in the stored format.
    ObservedInputs guessed;

    std::string spoiled;  ///< Why nothing may resume from it; empty if something may.

    ObservedInputs used_of_workspace;
    std::shared_ptr<const Tree> readable;  ///< What a killed attempt was shown.
    std::string checkout;                  ///< Empty in a record of an earlier release.
    WorkspaceView view;

    static auto fields(auto& self) {
      return std::tie(self.runs, self.used, self.observed, self.open, self.started_ms, self.search_path,
                      self.unused, self.guessed, self.spoiled, self.used_of_workspace, self.readable,
                      self.checkout, self.view);
    }
  };

  std::optional<Origin> take_over(const std::string& folder);
  bool can_resume_from(const std::string& folder) const;
  bool resume_unfinished();
  /// Says why the checkpoint in `folder` cannot be used here and now; empty if it can.
  std::string mismatch(const std::string& folder, Origin& origin) const;
  std::string close_killed_attempt(const std::string& folder, Origin& origin) const;
  std::string first_change(const Evidence& evidence) const;
  bool seed_from_finished();
  InputSet load(const Digest& set) const;
  void write_origin() const;
  void comment_on(Outcome& outcome) const;
  void keep_as_leftovers(const std::string& folder, const std::string& run);
  void give_up(const std::string& folder, const std::string& cause);

  const Job& job_;
  const Action& action_ = job_.action;
  Store& store_;
  Host& host_;
  const Validator& validator_;
  HostProbe& probe_;
  std::string folder_;
  FileLock lock_;  ///< Keeps attempts at other snapshots away from the folder.
  Origin origin_;
  Strings notes_;
};

}  // namespace mlbuild
