#pragma once

#include <map>
#include <set>
#include <string>

#include "graph/target.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// Finds the keys that a target's code looks up in a way that does not fail if they are missing, such as
/// `config.get("epochs", 1)`. It goes by the text of the command, of the scripts that the target names, and
/// of the Python modules that those import. It reads each file once.
class OptionalKeys {
 public:
  explicit OptionalKeys(const Workspace& workspace) : workspace_(workspace) {}

  /// `NAME.*` stands for all the keys of a group, and `*` for all of a file. Adds what it read to the
  /// target's recorded reads.
  std::set<std::string> of(Target& target);

 private:
  class Search;

  struct Text {
    std::string bytes;
    RecordedReads reads;
  };

  const Workspace& workspace_;
  std::map<std::string, Text> texts_;
};

}  // namespace mlbuild
