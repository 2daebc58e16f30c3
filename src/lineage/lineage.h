#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "action/run_progress.h"
#include "action/run_record.h"
#include "os/libraries/sqlite.h"

namespace mlbuild {

/// What people call a run. It means something in one database only.
using RunNumber = int64_t;
using RunNumbers = std::vector<RunNumber>;

/// A run as the lineage holds it. Its seconds are NaN if it has not ended.
struct StoredRun {
  RunNumber number = 0;
  int64_t build = 0;  ///< 0 for a run that came from elsewhere.
  std::string experiment;
  std::map<std::string, std::string> params;  ///< Name to JSON text.
  RunRecord record;                           ///< With only its named outputs.
  std::vector<MadeOutput> unnamed_outputs;
  Strings tags;
  std::string note;
  std::vector<UsagePoint> usage;  ///< In order of time.
};

/// Gives the bytes of a small file that a run names; nothing if it is large, or no longer kept.
using BlobReader = std::function<std::optional<std::string>(const Digest&)>;

/// Reads the lineage database. Not thread-safe.
class Lineage {
 public:
  /// Nothing if no build has made the database yet.
  static std::optional<Lineage> open(const std::string& path);

  /// While it lives, reads see one state and take no further locks. On a network filesystem it holds up
  /// the recording of builds, so end it before printing.
  sqlite::Transaction snapshot() { return {database_, sqlite::Transaction::Mode::Read}; }

  /// By a tag, its number, its id, or the first 12 or more digits of that.
  std::optional<RunNumber> find_run(const std::string& name);
  std::optional<RunNumber> tagged_run(const std::string& tag);
  std::optional<RunNumber> run_with_id(const std::string& id);

  /// The latest run under that label that was made or hit here; and failing that, the team's latest.
  std::optional<RunNumber> last_run_here(const std::string& label);
  std::optional<RunNumber> last_run(const std::string& label);

  /// The run before this one under the same label. For one from here, the team's do not count.
  std::optional<RunNumber> previous_run(RunNumber number);

  /// The run whose outputs were last put in mlbuild-out for that label.
  std::optional<RunNumber> present_run(const std::string& label);

  /// The labels with a run or with outputs that start with `prefix`, sorted.
  Strings labels(const std::string& prefix = "");

  /// Without the manifest, reasons, facts, inputs, outputs and usage.
  StoredRun summary(RunNumber number);
  StoredRun run(RunNumber number);

  /// Whether only `sync` brought it, and no commit has its code. Such a run is no test of a model.
  bool is_teammates_uncommitted_run(RunNumber number);

  RunStatus status(RunNumber number);
  std::optional<RunStatus> build_status(int64_t build);
  std::string manifest(RunNumber number);
  Metrics history(RunNumber number);
  ObservedInputs host_inputs(const Digest& set);
  std::optional<Tree> tree(const Digest& digest);

  /// The builds that had died when this was opened, or at the last `look_for_dead_builds`.
  const std::vector<int64_t>& dead_builds() const { return dead_builds_; }
  void look_for_dead_builds();

  /// For the other queries of this layer.
  sqlite::Database& database() { return database_; }

 private:
  explicit Lineage(sqlite::Database database) : database_(std::move(database)) {}

  RunStatus true_status(RunStatus recorded, int64_t build) const;

  sqlite::Database database_;
  std::vector<int64_t> dead_builds_;
};

}  // namespace mlbuild
