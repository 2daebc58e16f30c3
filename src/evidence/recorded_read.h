#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/digest.h"

namespace mlbuild {

/// Something that mlbuild itself read for a target, and a digest of what it found. The code that
/// reads makes these: WorkspaceReader, InputReader, PackageSet, Cache and Materializer. While all of a
/// target's reads find the same, declaring it and looking it up would give what they gave before.
struct RecordedRead {
  /// In the order in which they are checked, the cheapest first.
  enum class Kind : uint8_t {
    // For declarations.
    Settings,       ///< workspace.toml, and which paths are tracked.
    Text,           ///< The bytes of a file.
    Surroundings,   ///< The folders beside a package's BUILD.toml, and the overrides of its targets.
    PackagesBelow,  ///< The packages in a folder.
    Status,         ///< Whether an absolute path is a file, something else, or nothing.
    Glob,
    Listing,
    Link,

    // For the files of an action or a result.
    Source,
    Times,    ///< The modification times at an encoded list of absolute paths.
    Output,   ///< A path from mlbuild-out.
    Members,  ///< The entries of a matrix's or sweep's folder in mlbuild-out.

    // For the rest of an action. Reading these may solve an environment, or download.
    Variables,  ///< The caller's variables that match a pattern.
    Tracked,    ///< A source or input that is, holds or lies in a tracked path.
    Readable,   ///< All that a `may_read` covers.
    Environment,
    Registered,
    Address,

    // Of an executor's machines. Reading these may ask a cluster.
    AllCpus,
    MostCpus,
    Gpus,
    Trainer,
    Host,
  };

  /// The answer of a read that failed. No later read gives it.
  static constexpr Digest kFailed{UINT64_MAX, UINT64_MAX};

  Kind kind = Kind::Text;
  std::string subject;  ///< A path from the root, a name, or an encoded value.
  Digest answer = kFailed;

  auto operator<=>(const RecordedRead&) const = default;
  static auto fields(auto& self) { return std::tie(self.kind, self.subject, self.answer); }
};

using RecordedReads = std::vector<RecordedRead>;

}  // namespace mlbuild
