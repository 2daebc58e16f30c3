#pragma once

#include <string>

#include "workspace/declarations/rule.h"

namespace mlbuild {

/// One `--set //package:name.KEY=VALUE`, one value of a `--grid`, or the flags after `--`.
struct Override {
  std::string text;  ///< As typed, with its option.
  Label label;       ///< Without a name if it was left out.
  std::string key;
  std::string value;
  Strings flags;  ///< In place of `key` and `value`.

  /// Throws a usage error for malformed text.
  static Override parse(const std::string& option, const std::string& text, const Workspace& workspace);

  /// `rule` is null for a target without one. Throws a usage error if the target has no such key.
  void apply(Declaration& declaration, const Rule* rule, const Workspace& workspace) const;

  /// The usage error "TEXT: PROBLEM".
  Error error(std::string_view problem, std::string hint = {}) const;
};

/// What is wrong with a value that a matrix or a sweep lists for `param`, which may be null; empty if nothing
/// is. TOML reads the version 1.10 as the number 1.1.
std::string lost_spelling(const Value& value, const Named<Value>* param);

}  // namespace mlbuild
