#pragma once

#include <set>
#include <string>
#include <vector>

#include "action/observed_input.h"

namespace mlbuild {

/// What a step used of a Python file that it only loaded. As text it is words, which the hook reports too:
///
///     DIGEST      Of the file's bytes. It comes first.
///     python3.12  The version that loaded it.
///     12          The function that starts on this line ran.
///     12+         Its body counts with all the functions in it. Line 0 stands for the whole file.
///     #!          The kernel read its first line.
struct CodeUse {
  Digest text;
  std::set<int> minor_versions;
  std::set<int> started;
  std::set<int> whole;
  bool executed = false;

  static CodeUse parse(std::string_view words);
  void add(std::string_view word);
  std::string words() const;
};

/// The texts that are needed to compare edits with these inputs.
std::vector<Digest> code_texts(const ObservedInputs& inputs);

}  // namespace mlbuild
