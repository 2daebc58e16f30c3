#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/target.h"
#include "workspace/params/params_format.h"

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

  /// The params are the keys that the entries name, and those that their values name by `${...}`. The
  /// document also has the keys that the step would miss without an error: those that `optional_keys` names,
  /// and all of a file that Hydra merges with others. The entries are all for one file. Throws a declaration
  /// error that starts with `owner`.
  static ParamsFile select(const ParamsDocument& whole, const std::vector<ParamsEntry>& entries,
                           std::string_view owner,
                           const std::function<std::set<std::string>()>& optional_keys);

  /// Whether an override of one of its params must have the type of the file's value.
  bool fixes_type_of(std::string_view name) const;

  /// Whether `given`, which is one of its target's params, overrides one of this file.
  bool is_overridden(const Named<Value>& given) const;

  /// The file as a step finds it, when its target's params are `values`, which are sorted by name.
  std::string text_for(const std::vector<Named<Value>>& values) const;
};

/// The file that gives a target this param, or null.
const ParamsFile* file_of_param(const Target& target, std::string_view name);

/// Gives each param that is a YAML alias of an overridden one the new value too. Call it after the last
/// override. Throws a declaration error if an override may not reach the step.
void propagate_overrides(Target& target);

}  // namespace mlbuild
