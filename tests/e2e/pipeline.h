#pragma once

#include "support/workspace.h"

namespace mlbuild::test {

/// Three steps in a row:
///
///     //:clean   raw.txt through clean.sh, which drops comment lines
///     //:fit     that through fit.sh, which appends the param `rate`
///     //:score   counts those bytes
class Pipeline : public TestWorkspace {
 public:
  static constexpr const char* kAll = "clean fit score";
  static constexpr const char* kRaw = "one\n# note\ntwo\n";
  static constexpr const char* kFitScript = "cat; echo \"rate $1\"\n";
  static constexpr const char* kModel = "one\ntwo\nrate 0.5\n";

  Pipeline();

  /// The first build, in which all three must run.
  void build_all() const;
};

}  // namespace mlbuild::test
