#pragma once

#include <map>
#include <mutex>
#include <span>

#include "base/clock.h"
#include "data/data_sources.h"
#include "engine/events.h"
#include "engine/readable_files.h"
#include "environment/declared/environments.h"

namespace mlbuild {

constexpr std::string_view kCudaTrainerHint =
    "install a PyTorch for CUDA or, with the launcher, set MLBUILD_CUDA to 12 or 13";

/// The run behind NAME@VERSION, with its outputs brought into the store.
using RegisteredResults = std::function<Result(const std::string&)>;

/// Turns a target into an action: reads its sources, and writes down all that its step can see. Thread-safe.
class ActionFactory {
 public:
  ActionFactory(const Workspace& workspace, Store& store, DataSources& data, Environments& environments,
                const OutputFolder& outputs, const Clock& clock)
      : workspace_(workspace),
        store_(store),
        data_(data),
        environments_(environments),
        outputs_(outputs),
        clock_(clock) {}

  /// Set it before the build.
  RegisteredResults registered;

  /// Throws what can be known to be wrong before anything is built.
  void check(const Target& target, Executor& executor);

  /// `built` has a report for each of the graph's targets, and those of its dependencies are usable. A folder
  /// that many targets read is scanned once, unless `afresh`.
  Job describe(const Target& target, Executor& executor, std::span<const TargetReport> built, bool afresh);

 private:
  void add_own_file(Job& job, UsedInput file, bool afresh);
  void add_excerpt(Job& job, const std::string& path, const std::string& text);
  void add_input(Job& job, const Input& input, std::span<const TargetReport> built, bool afresh);
  void add_readable(Job& job, const Target& target, bool afresh);
  Scan scan(const std::string& path, bool afresh);

  const Workspace& workspace_;
  Store& store_;
  DataSources& data_;
  Environments& environments_;
  const OutputFolder& outputs_;
  Lazy<Secrets> credentials_{[this] { return credential_variables(workspace_.variables.all()); }};
  const Clock& clock_;
  std::atomic<bool> has_folders_ = false;
  std::mutex mutex_;
  std::map<std::string, std::pair<Scan, double>> folders_;  ///< With when each was scanned.
  std::map<Strings, std::pair<Scan, double>> readable_;     ///< Scans for `may_read`, by its entries.
};

/// Fills in what a job takes from its caller and its executor, which is `pass_env` and the trainer, and then
/// its key.
void bind_job(Job& job, const Variables& variables, Secrets known, Executor& executor);

}  // namespace mlbuild
