#include "worker/outputs/share_lookups.h"

#include <fmt/format.h>

#include "base/path.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

/// No normal path holds this.
constexpr std::string_view kSeparator = " // ";

std::string fact_name(const std::string& input) {
  return "missed_in:" + input;
}

}  // namespace

void note_missed_lookups(const Action& action, const Trace& trace, std::string_view folder, bool has_failed,
                         Outcome& outcome) {
  if (!names_share(action.label)) {
    return;
  }
  for (const ActionInput& input : action.inputs) {
    Strings places{normal_path(join_path(folder, input_place(input)))};
    if (!input.at.empty()) {
      places.push_back(normal_path(join_path(join_path(folder, kWorkTree), input.at)));
    }
    Strings missed;
    for (const Access& access : trace) {
      for (const std::string& place : places) {
        if (access.kind == Access::Kind::Missing && access.path != place && is_within(access.path, place)) {
          missed.emplace_back(path_below(access.path, place));
        }
      }
    }
    if (missed.empty()) {
      continue;
    }
    if (has_failed) {
      outcome.hints.push_back(
          fmt::format("it did not find {} in its input {}; with `each`, a share sees only its own files",
                      printable(missed.back()), input.name));
    }
    sort_unique(missed);
    outcome.facts.push_back({fact_name(input.name), join(missed, kSeparator)});
  }
}

Strings missed_lookups(const RunRecord& record, const std::string& input) {
  const Fact* fact = find_named(record.facts, fact_name(input));
  if (fact == nullptr) {
    return {};
  }
  const std::string paths = replace_all(fact->value, kSeparator, std::string(1, '\0'));
  const std::vector<std::string_view> pieces = split(paths, '\0');
  return {pieces.begin(), pieces.end()};
}

}  // namespace mlbuild
