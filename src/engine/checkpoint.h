#pragma once

#include <string>

#include "engine/cache.h"
#include "engine/context.h"

namespace mlbuild {

/// The checkpoint of one attempt at an action, whose key's lock the caller holds. While its step is
/// unfinished it is a folder in the store; when the step succeeds, one that grows becomes part of the result.
class Checkpoint {
 public:
  enum class Start {
    Resume,  ///< From an earlier attempt, else from a finished step that it grows from, else empty.
    Empty,
    Temporary,  ///< Empty, and apart from any earlier attempt's.
  };

  Checkpoint(BuildContext& context, Cache& cache, const Action& action, const std::string& run, Start start);

  CheckpointFiles files() const;

  /// What was resumed, and what could not be, in words.
  const Strings& notes() const { return notes_; }

  /// The runs that wrote what was resumed.
  Strings earlier_runs() const;

  /// What the step writes from now on is not to be resumed from. The next attempt says why.
  void spoil(const std::string& cause);

  /// Adds what the earlier runs used to the attempt's host inputs, and keeps the folder for the next attempt.
  void close(Attempt& attempt);

  /// After a success: stores a copy of the folder, if it can seed later steps.
  Content store(bool sync);

  /// Removes the folder. Until the result is stored, it is all that would outlast a kill.
  void remove();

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

    static auto fields(auto& self) {
      return std::tie(self.runs, self.used, self.observed, self.open, self.started_ms, self.search_path,
                      self.unused, self.guessed, self.spoiled);
    }
  };

  bool resume_unfinished();
  /// Both say why the checkpoint in `folder` cannot be used here and now; empty if it can.
  std::string mismatch(const std::string& folder, Origin& origin) const;
  std::string close_killed_attempt(const std::string& folder, Origin& origin) const;
  bool seed_from_finished(Cache& cache);
  void write_origin() const;
  std::string data_folder() const;

  BuildContext& context_;
  const Action& action_;
  std::string folder_;
  Origin origin_;
  Strings notes_;
};

}  // namespace mlbuild
