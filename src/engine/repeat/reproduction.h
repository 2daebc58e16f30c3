#pragma once

#include <map>

#include "engine/action_factory.h"
#include "engine/runner.h"

namespace mlbuild {

struct ReproducedStep {
  enum class Verdict {
    Same,
    Differs,
    Kept,  ///< A download that is still at hand.
  };

  std::string label;
  Verdict verdict = Verdict::Same;
  Strings differences;
  Strings notes;
  std::vector<MadeOutput> outputs;  ///< What the step made. The files are in the store.
};

constexpr std::array<std::string_view, 3> value_names(ReproducedStep::Verdict /*verdict*/) {
  return {"same", "differs", "kept"};
}

/// Runs steps again on this machine from their records alone, and compares the bytes. It caches nothing.
class Reproduction {
 public:
  /// The listing of a folder that a run read or made, by its digest.
  using Listings = std::function<std::optional<Tree>(const Digest&)>;

  Reproduction(const BuildContext& context, ActionFactory& actions, Runner& runner, Listings listings)
      : context_(context), actions_(actions), runner_(runner), listings_(std::move(listings)) {}

  /// Each record comes after those that made its inputs, and gets the inputs that it had then.
  /// Throws before anything runs if one of those is gone, and later if a step fails.
  std::vector<ReproducedStep> run(const std::vector<RunRecord>& records, Strings credentials);

 private:
  void require_inputs(const std::vector<RunRecord>& records);
  ReproducedStep repeat(const RunRecord& record, bool is_last);
  /// A run gives its record, or nothing and the report's error.
  std::optional<RunRecord> run_once(Job& job, Executor& executor, TargetReport& report);
  std::optional<RunRecord> run_shares(const Job& job, TargetReport& report);
  Job job_for(const RunRecord& record);
  bool restore(const Content& content, const std::string& spare);
  std::optional<LocalFile> locate(const UsedInput& input, const RunRecord& reader);

  const BuildContext& context_;
  ActionFactory& actions_;
  Runner& runner_;
  Listings listings_;
  Strings credentials_;               ///< The values that the masks in the records may stand for.
  std::map<Digest, Content> remade_;  ///< By what the record says it was.
};

}  // namespace mlbuild
