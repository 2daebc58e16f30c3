#pragma once

#include <string>

#include "workspace/declarations/rule.h"

namespace mlbuild {

/// One `--set //package:name.KEY=VALUE`.
struct Override {
  std::string text;  ///< As typed.
  Label label;
  std::string key;
  std::string value;

  /// Throws a usage error for malformed text.
  static Override parse(const std::string& text, const Workspace& workspace);

  /// `rule` is null for a target without one. Throws a usage error if the target has no such key.
  void apply(Declaration& declaration, const Rule* rule, const Workspace& workspace) const;
};

/// What is wrong with a value that a matrix or a sweep lists for `param`, which may be null; empty if nothing
/// is. TOML reads the version 1.10 as the number 1.1.
std::string lost_spelling(const Value& value, const Named<Value>* param);

}  // namespace mlbuild
