#pragma once

#include <mutex>

#include "cache/python_edit_analyzer.h"
#include "store/privacy.h"
#include "store/shared/shared_cache.h"

namespace mlbuild {

/// The fact that names the declared secrets for which a run's outputs are searched.
constexpr std::string_view kSearchedFact = "searched_for";

/// Gives results to the shared cache, without private files and credentials, and holds back those whose files
/// hold a secret. Thread-safe.
class Publisher {
 public:
  Publisher(const Workspace& workspace, Store& store, SharedCache& shared, PythonEditAnalyzer& analyzer)
      : workspace_(workspace),
        store_(store),
        shared_(shared),
        analyzer_(analyzer),
        privacy_(workspace, store) {}

  /// For a run that has just succeeded. Both return a warning if the result is held back, and else nothing.
  Strings publish_run(const Job& job, const RunRecord& record, bool reusable);

  /// For a hit, which the shared cache may lack.
  Strings publish_hit(const Job& job, const Result& result);

 private:
  Strings publish(const Job& job, const RunRecord& record, bool uploads, bool only_if_new);

  const Workspace& workspace_;
  Store& store_;
  SharedCache& shared_;
  PythonEditAnalyzer& analyzer_;
  Privacy privacy_;
  std::mutex mutex_;
  Secrets
      escaped_;  ///< The secrets of results that were held back, which a later step may copy from its inputs.
};

}  // namespace mlbuild
