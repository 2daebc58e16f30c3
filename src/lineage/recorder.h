#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "lineage/lineage.h"
#include "lineage/rows/build_rows.h"
#include "lineage/rows/run_rows.h"
#include "os/fs/lock.h"

namespace mlbuild {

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

  Recorder(std::string database, BuildStart start, Filesystem filesystem = Filesystem::Detect);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// A step was queued or began, as its status says. The record has its id, label, manifest, reasons, inputs
  /// and start.
  void run_started(RunRecord record);

  /// What the run with this id has logged and used so far.
  void run_progressed(std::string run, RunProgress progress);

  /// Records a run that ended, well or not.
  void run_ended(RunDetails details);

  /// A cache hit brought a run, perhaps one that another checkout made. Ended runs are left as they are.
  void run_found(RunDetails details);

  /// The result of a hit goes to the shared cache, so its run does too.
  void result_uploaded(std::string run);

  /// The outputs of `label` in mlbuild-out now come from that run, which may have had another label.
  void outputs_placed(std::string label, std::string run);

  /// Of the matrix or sweep `label`, only the targets with these labels still have outputs there.
  void members_placed(std::string label, Strings members);

  /// Lists a hit's run in the build's experiment.
  void run_reused(const std::string& run);

  /// Waits until all is written, and returns the build's number. Throws if something could not be.
  int64_t finish(const BuildEnd& end);

 private:
  /// One thing to write.
  using Change = std::function<void(const RunOwner&)>;

  void add(Change change);
  void queue_if_own(const std::string& run);
  /// Only the first call's `end` counts.
  void stop(const BuildEnd& end);
  void work();
  void look_for_cancellation() const;
  void try_to_write(std::vector<Change>& batch, const std::optional<BuildEnd>& end);
  void write(const std::vector<Change>& batch, const std::optional<BuildEnd>& end);
  int64_t begin_build();
  void close();

  const std::string path_;
  const BuildStart start_;
  const Filesystem filesystem_;

  // Shared with the callers.
  std::mutex mutex_;
  std::condition_variable woken_;
  std::vector<Change> queue_;
  std::optional<BuildEnd> end_;

  // The thread's own, until it is joined.
  std::optional<sqlite::Database> database_;
  std::optional<FileLock> alive_;
  int64_t build_ = 0;
  bool wrote_runs_ = false;
  std::exception_ptr error_;

  std::thread thread_;
};

/// What a target was before this build, which its reasons are measured against.
struct Baseline {
  std::string manifest;  ///< Of the run behind its outputs; failing that, of its last run.
  bool last_run_failed = false;
};

/// Reads baselines. Thread-safe. It creates nothing, so `-n` can use it in a fresh workspace.
class Baselines {
 public:
  explicit Baselines(std::string database) : path_(std::move(database)) {}

  /// Nothing for a target that never ran, or if the database cannot be read.
  std::optional<Baseline> of(const std::string& label);

  /// The id of the run behind its outputs; empty if none is known.
  std::string placed_run(const std::string& label);

  /// Empty if it has no such set.
  ObservedInputs observed_inputs(const Digest& set);

 private:
  using Placement = std::pair<std::string, std::string>;  ///< A label and its run.

  /// Gives the empty value if the database is absent or cannot be read.
  template <class T>
  T read(const std::function<T(Lineage&)>& query);

  const std::string path_;
  std::mutex mutex_;
  bool opened_ = false;
  size_t questions_ = 0;
  std::vector<Placement> placed_;  ///< Sorted.
  std::optional<Lineage> lineage_;
};

}  // namespace mlbuild
