#pragma once

#include "cache/python/python_edit_analyzer.h"

namespace mlbuild {

/// The strong key under which the result of a job with these inputs is stored.
ActionKey strong_key_of(const Job& job, const ObservedInputs& workspace_inputs);

/// Finds the results of a job with `may_read` in two phases, as BuildXL does. The job's key, which all
/// versions of the code share, gives the few **path sets** that its runs used. A path set and what is at its
/// paths today give a **strong key**, under which that version's results lie, one for each
/// state of the host. An **alias** leads from a strong key to results that lie under another. Thread-safe.
///
/// Each result has a path set by bytes. If its step ran Python, it has a second one by function, whose strong
/// key is the same for edits that do not matter. The index only proposes results; Validator decides.
class ResultIndex {
 public:
  ResultIndex(Store& store, PythonEditAnalyzer& analyzer) : store_(store), analyzer_(analyzer) {}

  /// The path set and strong key of a result that holds for the job. By function, this may start Python.
  std::optional<IndexEntry> entry_for(const Job& job, const Result& result, Granularity granularity);

  /// Makes a stored result known under its strong key by function. The caller holds no lock on the store.
  void add_by_function(const Job& job, const Result& result);

  /// The strong keys that those of the path sets which have this granularity give today.
  std::vector<ActionKey> strong_keys(const Job& job, const Strings& path_sets, Granularity granularity);

  /// The stored results that may hold for the job, newest first. `known` is one that does, if the caller has
  /// one.
  std::vector<RunRecord> candidates(const Job& job, Granularity granularity, const Result* known = nullptr);

 private:
  Store& store_;
  PythonEditAnalyzer& analyzer_;
};

/// The result that was stored last for a key, whatever the version of the code.
std::optional<RunRecord> latest_record(const ActionKey& key, Store& store);

/// Stores a result that holds for the job, and lists its path set by bytes. The caller holds the contents
/// lock, and has stored the result's blobs.
void put_indexed_result(const Job& job, const RunRecord& record, Store& store, bool sync);

}  // namespace mlbuild
