#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "action/run_record.h"

namespace mlbuild {

struct BuildStart {
  std::string command;  ///< As typed, quoted for a shell.
  std::string experiment;
  int64_t started_ms = 0;
};

struct BuildEnd {
  RunStatus status = RunStatus::Done;
  size_t ran = 0;
  size_t cached = 0;
  size_t failed = 0;
  size_t skipped = 0;
};

/// Writes one build into the lineage. Thread-safe. It works on a thread of its own, in batches, so that
/// only `finish` waits for the database.
class Recorder {
 public:
  /// `Network` treats the database as if it were on a network filesystem, wherever it is.
  enum class Filesystem { Detect, Network };

  Recorder(const std::string& database, BuildStart start, Filesystem filesystem = Filesystem::Detect);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// A step was queued or began, as its status says. The record has its id, label, manifest, reasons, inputs
  /// and start.
  void run_started(RunRecord record);

  /// Records a run that ended, well or not.
  void run_ended(RunDetails details);

  /// A cache hit brought a run, perhaps one that another checkout made. Ended runs are left as they are.
  void run_found(RunDetails details);

  /// The outputs of `label` in mlbuild-out now come from that run, which may have had another label.
  void outputs_placed(std::string label, std::string run);

  /// Of the matrix or sweep `label`, only the targets with these labels still have outputs there.
  void members_placed(std::string label, Strings members);

  /// Waits until the build has its number. Throws if it could not be recorded.
  int64_t number();

  /// Waits until all is written, and returns the build's number. Throws if something could not be.
  int64_t finish(const BuildEnd& end);

 private:
  class Writer;
  std::unique_ptr<Writer> writer_;
};

/// What a target was before this build, which its reasons are measured against.
struct Baseline {
  std::string manifest;  ///< Of the run behind its outputs; failing that, of its last run.
  bool last_run_failed = false;
};

/// Reads baselines. Thread-safe. It creates nothing, so `-n` can use it in a fresh workspace.
class Baselines {
 public:
  explicit Baselines(const std::string& database);
  Baselines(const Baselines&) = delete;
  Baselines& operator=(const Baselines&) = delete;
  ~Baselines();

  /// Nothing for a target that never ran, or if the database cannot be read.
  std::optional<Baseline> of(const std::string& label);

  /// The id of the run behind its outputs; empty if none is known.
  std::string placed_run(const std::string& label);

  /// Empty if it has no such set.
  ObservedInputs observed_inputs(const Digest& set);

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace mlbuild
