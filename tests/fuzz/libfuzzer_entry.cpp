// Fuzzes the parser that MLBUILD_FUZZ_PARSER names, starting from its seeds in corpus/NAME.

#include <cstdint>
#include <stdexcept>

#include "fuzz/parsers.h"
#include "os/fs/files.h"
#include "os/machine.h"

namespace mlbuild::test {
namespace {

FuzzedParser chosen_parser() {
  for (const FuzzedParser& parser : fuzzed_parsers()) {
    if (parser.name == environment_variable("MLBUILD_FUZZ_PARSER")) {
      return parser;
    }
  }
  throw std::invalid_argument("MLBUILD_FUZZ_PARSER names no parser");
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const FuzzedParser parser = chosen_parser();
  const std::string corpus = "corpus/" + parser.name;
  make_folders(corpus);
  for (size_t i = 0; i < parser.seeds.size(); ++i) {
    replace_file(corpus + "/seed-" + std::to_string(i), parser.seeds[i]);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const auto run = chosen_parser().run;
  run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}

}  // namespace mlbuild::test
