#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/digest.h"

namespace mlbuild {

/// A question that a build asked of the world about a target, and a digest of the answer. While all of a
/// target's recorded reads hold, reading its declaration and looking it up would give what they gave then.
struct RecordedRead {
  enum class Kind : uint8_t {
    // What reading declarations asks.
    Text,           ///< The bytes of a file.
    Surroundings,   ///< The folders beside a package's BUILD.toml, and the overrides of its targets.
    PackagesBelow,  ///< Whether there are any in a folder.
    Exists,         ///< Its path is absolute.
    Glob,
    Listing,

    // What a lookup asks of the disk.
    Source,
    Output,  ///< Its path is from mlbuild-out.
    IsFile,

    // These may solve an environment, download, or ask a cluster.
    Context,  ///< What a part of a target comes to, such as its environment or a registered input.
    Host,
  };

  Kind kind = Kind::Text;
  std::string subject;  ///< A path from the root, or an encoded value.
  Digest answer;

  bool operator==(const RecordedRead&) const = default;
  static auto fields(auto& self) { return std::tie(self.kind, self.subject, self.answer); }
};

using RecordedReads = std::vector<RecordedRead>;

/// The answer to a question of yes or no.
inline Digest yes_if(bool condition) {
  return {0, condition ? 1U : 0U};
}

}  // namespace mlbuild
