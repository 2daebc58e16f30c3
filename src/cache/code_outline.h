#pragma once

#include <optional>
#include <string>
#include <vector>

#include "action/code_use.h"
#include "base/text.h"

namespace mlbuild {

/// A module or a function, as python_outline.py describes it.
struct CodeUnit {
  std::string name;  ///< Such as GPT.forward; empty for the module.
  int line = 0;      ///< 0 if its body always counts.
  std::string header;
  std::string body;
  std::vector<CodeUnit> inner;

  /// Nothing for a file that does not compile.
  static std::optional<CodeUnit> parse(std::string_view outline);
};

struct CodeChanges {
  Strings counted;  ///< In words, such as "GPT.forward changed".
  Strings unused;   ///< The names of the edited functions that did not run.
};

CodeChanges compare_code(const CodeUnit& before, const CodeUnit& now, const CodeUse& use);

}  // namespace mlbuild
