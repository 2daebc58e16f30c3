#pragma once

#include <mutex>

#include "engine/build_context.h"
#include "store/privacy.h"

namespace mlbuild {

/// The fact that names the declared secrets for which a run's outputs are searched.
constexpr std::string_view kSearchedFact = "searched_for";

/// Gives results to the shared cache, without private files and credentials, and holds back those whose files
/// hold a secret. Unnamed outputs stay here if the run used a private file or a secret. Thread-safe.
class Publisher {
 public:
  Publisher(const BuildContext& context, PythonEditAnalyzer& analyzer, ResultIndex& index)
      : context_(context), analyzer_(analyzer), index_(index), privacy_(context.workspace, context.store) {}

  /// For a run that has just succeeded. Both return a warning if the result is held back, and else nothing.
  Strings publish_run(const Job& job, RunRecord record, bool reusable, bool only_if_new = false);

  /// For a hit, which the shared cache may lack.
  Strings publish_hit(const Job& job, const Result& result);

 private:
  bool used_private_host_file(const Result& result);

  const BuildContext& context_;
  PythonEditAnalyzer& analyzer_;
  ResultIndex& index_;
  Privacy privacy_;
  std::mutex mutex_;
  Secrets
      escaped_;  ///< The secrets of results that were held back, which a later step may copy from its inputs.
};

}  // namespace mlbuild
