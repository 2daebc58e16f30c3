#include "e2e/pipeline.h"

namespace mlbuild::test {

Pipeline::Pipeline() {
  write("raw.txt", kRaw);
  write("clean.sh", "grep -v '^#'\n");
  write("fit.sh", kFitScript);
  const std::string clean = step("clean", "sh clean.sh < ${{inputs.raw}} > $OUT",
                                 "srcs = ['clean.sh']\ninputs = { raw = 'raw.txt' }");
  const std::string fit = step("fit", "bash fit.sh ${{params.rate}} < ${{inputs.data}} > $OUT",
                               "srcs = ['fit.sh']\ninputs = { data = ':clean' }\nparams = { rate = 0.5 }");
  const std::string score = step("score", "wc -c < ${{inputs.model}} > $OUT", "inputs = { model = ':fit' }");
  write("BUILD.toml", clean + fit + score);
}

void Pipeline::build_all() const {
  const Report report = build();
  REQUIRE(report.ran() == kAll);
  for (const char* name : {"clean", "fit", "score"}) {
    CHECK(report.starts(name) == 1);
  }
}

}  // namespace mlbuild::test
