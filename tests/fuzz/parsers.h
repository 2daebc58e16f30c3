#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace mlbuild::test {

/// A parser under test. `run` takes any bytes, and throws std::logic_error if the parser broke a promise.
struct FuzzedParser {
  std::string name;
  void (*run)(std::string_view bytes);
  Strings seeds;
};

std::vector<FuzzedParser> fuzzed_parsers();

}  // namespace mlbuild::test
