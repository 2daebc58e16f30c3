#pragma once

#include <mutex>

#include "engine/build_context.h"

namespace mlbuild {

/// The shared cache could not supply the files of a result that was taken as a hit.
class SupplyFailed : public Error {
 public:
  explicit SupplyFailed(const std::string& label)
      : Error(Kind::Failure, "the shared cache cannot supply the outputs of " + label) {}
};

/// Puts results in mlbuild-out, and tells the lineage and the store which are there. A dry run has no use for
/// it. A share's outputs stay in the store. Thread-safe.
class Materializer {
 public:
  Materializer(const BuildContext& context, Cache& cache) : context_(context), cache_(cache) {}

  /// Whether the target has a folder in mlbuild-out, which must then be kept up to date.
  bool has_folder(const Target& target) const;

  /// Whether what is in the store goes to mlbuild-out even if it is not wanted.
  bool places_all() const { return !context_.workspace.outputs.only_requested && !context_.options.is_grid; }

  /// Whether the target's files must be in mlbuild-out, wherever they are now.
  bool is_wanted(const Target& target, bool requested) const;
  /// Whether they must be there once they are in the store.
  bool is_to_be_placed(const Target& target, bool requested) const;

  /// Acts on a hit. Returns false, and changes no output, if its files turn out to be damaged.
  bool place_hit(const Query& query, const Hit& hit);

  /// For a run that has just succeeded. Without `with_files`, it only becomes the target's result.
  void place_run(const Target& target, const Result& result, bool reusable, bool with_files);

  /// For a result that was made under another label, such as a sweep's best trial.
  void adopt(const Target& target, const Result& result, bool with_files);

  /// Brings in the files of a job that were left in the shared cache or where they came from. Throws
  /// SupplyFailed.
  void supply_inputs(const Job& job);

  /// Of a matrix or sweep, all but these members or trials leave mlbuild-out.
  void keep_only(const Label& family, const std::vector<Label>& members, bool has_own_result);

  /// At the end of the build: tells the store which results were used without being read.
  void note_uses();

 private:
  void confirm_placed(const Query& query, const Result& result);
  bool confirm_share(const Query& query, const RunRecord& record);
  bool write_outputs(const Target& target, const Result& result);
  bool place(const Target& target, const RunRecord& record);
  void record_found(const Target& target, const RunRecord& record);

  const BuildContext& context_;
  Cache& cache_;
  std::mutex mutex_;
  std::vector<ActionKey> used_;
};

/// What mlbuild-out has for a label whose result was just placed, or was left out.
RecordedReads reads_of_outputs(const Label& label, const Result& result, bool is_placed);

/// Reads which members a matrix or sweep has in its folder of mlbuild-out.
RecordedRead read_members(const Workspace& workspace, const std::string& folder);

/// Adds the stored listings of the folders that a run read and made.
void add_trees(RunDetails& details, Store& store);

}  // namespace mlbuild
