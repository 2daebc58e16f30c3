#pragma once

#include <functional>
#include <span>

#include "cache/python/python_edit_analyzer.h"
#include "evidence/recorded_read.h"
#include "execution/platform.h"

namespace mlbuild {

/// A set of observed inputs. With a digest and no inputs, the set is lost.
struct InputSet {
  Digest digest;
  std::shared_ptr<const ObservedInputs> inputs;

  static InputSet of(std::shared_ptr<const ObservedInputs> inputs);
};

/// What a result, or work under way, rests on. Parts that are left empty are not checked.
struct Evidence {
  const Manifest* manifest = nullptr;  ///< Needless where the key is known to be the same.
  InputSet workspace;                  ///< What the step used under `may_read`.
  InputSet host;
  const Result* result = nullptr;  ///< For a finished step.
  std::span<const RecordedRead> reads;
  Digest file_order;  ///< It is checked only if all else holds.
};

/// How things are now. Only the parts that the evidence speaks of are needed.
struct World {
  const Job* job = nullptr;
  HostProbe* host = nullptr;
  const std::function<Digest(const RecordedRead&)>* read_again = nullptr;
};

/// The one place that says whether a result holds. Lookups, unchanged packages, checkpoints, picked-up jobs,
/// `add`, `accept` and `--watch` all ask it. Thread-safe.
class Validator {
 public:
  Validator(Store& store, PythonEditAnalyzer& analyzer) : store_(store), analyzer_(analyzer) {}

  Validity validate(const Evidence& evidence, const World& world, Detail detail = Detail::AllChanges) const;

 private:
  Store& store_;
  PythonEditAnalyzer& analyzer_;
};

}  // namespace mlbuild
