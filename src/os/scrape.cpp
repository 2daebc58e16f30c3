#include "os/scrape.h"

#include "base/path.h"
#include "base/units.h"
#include "os/machine.h"
#include "os/re2/module.h"
#include "os/shared_library.h"

namespace mlbuild {
namespace {

const SharedLibrary& library() {
  static const SharedLibrary loaded(
      join_path(installation_folder(), "lib/mlbuild/libmlbuild-re2.so").c_str());
  return loaded;
}

}  // namespace

std::string scrape_pattern_problem(const std::string& pattern) {
  std::string problem;
  const int groups = MLBUILD_IMPORT(library(), mlbuild_re2_groups)(pattern, problem);
  if (groups < 0) {
    return "is not an RE2 pattern: " + problem;
  }
  return groups == 1 ? "" : "must have exactly one group, around the number";
}

void scrape(std::string_view log, const std::string& pattern, const std::function<void(double)>& visit) {
  const auto take = [&](std::string_view digits) {
    // A pattern such as [0-9.]+ also takes the full stop that ends a sentence.
    if (digits.ends_with('.')) {
      digits.remove_suffix(1);
    }
    if (const std::optional<double> number = parse_number(digits)) {
      visit(*number);
    }
  };
  MLBUILD_IMPORT(library(), mlbuild_re2_matches)("(?m)" + pattern, log, take);
}

}  // namespace mlbuild
