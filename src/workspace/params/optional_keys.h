#pragma once

#include <map>
#include <set>
#include <string>

#include "graph/target.h"
#include "workspace/workspace.h"

namespace mlbuild {

struct ScriptText {
  std::string bytes;
  RecordedReads reads;
};

/// By path, so that each file is read once.
using ScriptTexts = std::map<std::string, ScriptText>;

/// The keys that a target's code looks up in a way that does not fail if they are missing, such as
/// `config.get("epochs", 1)`. It goes by the text of the command, of the scripts that the target names, and
/// of the Python modules that those import. `NAME.*` stands for all the keys of a group, and `*` for all of a
/// file. Adds what it read to the target's recorded reads.
std::set<std::string> optional_keys_of(Target& target, const Workspace& workspace, ScriptTexts& texts);

}  // namespace mlbuild
