#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/target.h"
#include "workspace/params_format.h"

namespace mlbuild {

/// One entry of `params_from`.
struct ParamsEntry {
  std::string path;  ///< From the root.
  std::string key;   ///< Dotted; empty for the whole file.
  Location location;
};

/// The part of a file that a target takes its params from.
struct ParamsFile {
  std::string path;  ///< From the root.
  ParamsDocument document;
  std::vector<Named<Value>> params;  ///< As the file has them, sorted by name.

  /// Takes the keys that the entries name, and those that their values name by `${...}`. The entries are all
  /// for one file. Throws a declaration error that starts with `owner`.
  static ParamsFile select(const ParamsDocument& whole, const std::vector<ParamsEntry>& entries,
                           std::string_view owner);

  /// The file as a step finds it, when its target's params are `values`, which are sorted by name.
  std::string text_for(const std::vector<Named<Value>>& values) const;
};

/// The file that gives a target this param, or null.
const ParamsFile* file_of_param(const Target& target, std::string_view name);

}  // namespace mlbuild
