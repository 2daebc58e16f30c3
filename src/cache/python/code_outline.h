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

/// The places of the units whose bodies count, such as "" for the module and ".2.0" for the first function in
/// its third. The places stay the same across any edit that `compare_code` finds harmless.
Strings counted_places(const CodeUnit& module, const CodeUse& use);

/// A digest of the bodies at those places.
Digest digest_of_bodies(const CodeUnit& module, const std::set<std::string_view>& places);

CodeChanges compare_code(const CodeUnit& before, const CodeUnit& now, const CodeUse& use);

}  // namespace mlbuild
