#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "cache/last_result_index.h"
#include "cache/python_edit_analyzer.h"
#include "execution/executor.h"
#include "store/outputs/output_folder.h"
#include "store/shared/shared_cache.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// What the lineage knows of the time before this build. Calls come from many threads.
class PastRuns {
 public:
  virtual ~PastRuns() = default;

  struct Previous {
    Manifest manifest;
    bool failed = false;
  };

  /// What the target was; nothing if it never ran.
  virtual std::optional<Previous> previous(const std::string& /*label*/) { return std::nullopt; }

  /// The run that the label's outputs were last known to come from; empty for none.
  virtual std::string placed_run(const std::string& /*label*/) { return {}; }

  /// The set with this digest; empty if it is not known.
  virtual ObservedInputs observed_inputs(const Digest& /*set*/) { return {}; }
};

struct Query {
  enum class Depth {
    Quick,   ///< Not the shared cache, and a miss gets no reasons.
    Full,    ///< The shared cache too.
    DryRun,  ///< As Full, and the shared cache is asked whether it has the files, as none will be fetched.
  };

  const Target& target;
  const Job& job;
  Executor& executor;
  Depth depth = Depth::Full;
  bool forced = false;
  bool needs_files = true;  ///< If not, those of a shared result may stay in the shared cache.
  Strings rejected;         ///< Runs whose files turned out to be damaged.
};

struct Hit {
  enum class Place { Outputs, Store, SharedCache };

  Place place = Place::Outputs;  ///< The nearest that has its files.
  RunRecord record;              ///< From mlbuild-out, only the result.
  Strings altered;               ///< The outputs in mlbuild-out that are no longer as this run made them.
};

struct Lookup {
  std::optional<Hit> hit;
  Strings reasons;                 ///< For a miss: every difference from what the target was before.
  std::vector<RunRecord> damaged;  ///< Stored results that would have been hits.
  Strings notes;                   ///< For a hit: the edits that it holds across.
  Strings warnings;
  Strings missed;  ///< For a hit: what it looked for in vain. It would warn of a file there.
};

/// Decides whether a step has to run. It changes no result, output or record. It may download what describes
/// a shared result, which SharedCache remembers so as to supply its files, and drop a blob that proves
/// damaged. Thread-safe.
class Cache {
 public:
  Cache(const Workspace& workspace, Store& store, SharedCache& shared, OutputFolder& outputs,
        const LastResultIndex& last_results, PastRuns& past, PythonEditAnalyzer& analyzer)
      : workspace_(workspace),
        store_(store),
        shared_(shared),
        outputs_(outputs),
        last_results_(last_results),
        past_(past),
        analyzer_(analyzer) {}

  Lookup look_up(const Query& query);

  /// Throws if a run looked for a tracked path through `may_read`, which does not show it. Warns if the run
  /// may only have passed by.
  Strings unseen_data(const Result& result, const Target& target, const Job& job);

  /// The result that the target last had here, as the store has it.
  std::optional<RunRecord> last_record(const Label& label);

  /// Null if neither the store nor the lineage has the set.
  std::shared_ptr<const ObservedInputs> observed_inputs(const Digest& set);

  /// How an executor's machines differ from a set of host inputs. Nothing if the set is lost.
  std::optional<Strings> host_differences(const Digest& set, Executor& executor);

 private:
  enum class Verdict { Holds, Stale, Damaged };

  /// How the workspace differs from what a result used of it or, if it does not, how the host does. Nothing
  /// if the record of that is lost.
  std::optional<Strings> differences(
      const Result& result, const Query& query,
      PythonEditAnalyzer::Detail detail = PythonEditAnalyzer::Detail::AllDifferences);
  void annotate_hit(const Query& query, Lookup& lookup);
  Verdict validate(const Result& result, const Query& query);
  bool has_files(const Result& result, const Label& label);
  std::optional<Hit> find_here(const Query& query, std::vector<RunRecord>& damaged);
  std::optional<Hit> find_shared(const Query& query, Strings& nearest);
  Strings explain_miss(const Query& query, bool damaged, const Strings& nearest_shared);

  const Workspace& workspace_;
  Store& store_;
  SharedCache& shared_;
  OutputFolder& outputs_;
  const LastResultIndex& last_results_;
  PastRuns& past_;
  PythonEditAnalyzer& analyzer_;
  std::mutex mutex_;
  std::unordered_map<Digest, std::shared_ptr<const ObservedInputs>> sets_;
};

}  // namespace mlbuild
