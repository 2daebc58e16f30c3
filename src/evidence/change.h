#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.h"

namespace mlbuild {

/// One way in which the world differs from what a result rests on.
struct Change {
  enum class Subject : uint8_t {
    Source,    ///< An entry of `srcs`.
    Action,    ///< Any other part of the key.
    Observed,  ///< What the step used under `may_read`.
    Host,
    Result,  ///< The result itself is of a kind that is not served.
    Read,    ///< A RecordedRead.
  };

  enum class Kind : uint8_t {
    Edited,
    Added,
    Removed,
    Broken,  ///< A Python file no longer compiles.
    Lost,    ///< The evidence is gone from the store, so nothing can be told.
  };

  Subject subject = Subject::Action;
  Kind kind = Kind::Edited;
  std::string name;  ///< The path or the name of what changed, if it has one.
  std::string text;  ///< For people and for the lineage. Nothing is decided by it.
};

using Changes = std::vector<Change>;

/// Whether a result holds and, if not, why.
struct Validity {
  Changes changes;
  Strings harmless;  ///< The edits that do not matter, in words.

  bool holds() const { return changes.empty(); }
};

/// To find every change may take a Python process or a cluster's job, which the first one can spare.
enum class Detail : uint8_t { AnyChange, AllChanges };

}  // namespace mlbuild
