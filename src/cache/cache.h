#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "cache/last_result_index.h"
#include "cache/result_index.h"
#include "cache/validator.h"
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
  Platform& platform;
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
  RecordedReads reads;             ///< For a hit: what was read beyond the action and the result.
};

/// The places where results are found.
struct CacheContext {
  const Workspace& workspace;
  Store& store;
  SharedCache& shared;
  OutputFolder& outputs;
  LastResultIndex& last_results;
  PastRuns& past;
};

/// Decides whether a step has to run. It changes no result, output or record. It may download what describes
/// a shared result, which SharedCache remembers so as to supply its files, and drop a blob that proves
/// damaged. Thread-safe.
class Cache {
 public:
  Cache(const CacheContext& context, const Validator& validator, ResultIndex& index)
      : context_(context), validator_(validator), index_(index) {}

  Lookup look_up(const Query& query);

  /// Of the lazy files and the variables that an observed step used.
  RecordedReads reads_beyond_action(const Result& result, const Job& job);

  /// A set of observed inputs, from the store or else from the lineage.
  InputSet input_set(const Digest& set);

  const Validator& validator() const { return validator_; }

  /// The evidence points to `result`.
  Evidence evidence_of(const Result& result);

  using PlatformNamed = std::function<Platform&(const std::string&)>;
  Digest read_host_again(const RecordedRead& read, const PlatformNamed& platform_named);

 private:
  enum class Verdict { Holds, Stale, Damaged };

  Verdict examine(const Result& result, const Query& query, Lookup& lookup);
  bool has_files(const Result& result, const Label& label);
  void find_here(const Query& query, Lookup& lookup);
  void find_shared(const Query& query, Lookup& lookup, Changes& nearest);
  Strings explain_miss(const Query& query, bool damaged, const Changes& nearest_shared);

  CacheContext context_;
  const Validator& validator_;
  ResultIndex& index_;
  std::mutex mutex_;
  std::unordered_map<Digest, std::shared_ptr<const ObservedInputs>> sets_;
};

}  // namespace mlbuild
