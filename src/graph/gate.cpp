#include "graph/gate.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"

namespace mlbuild {

std::optional<Gate> Gate::parse(std::string_view text) {
  Gate gate;
  gate.text_ = trim(text);
  for (const std::string_view piece : split(text, ',')) {
    const std::string_view condition = trim(piece);
    const std::string_view sign = condition.substr(0, condition.find_first_not_of("<>=!"));
    const std::optional<double> limit = parse_number(condition.substr(sign.size()));
    if (!limit || std::isnan(*limit) || !contains(Strings{"<", "<=", ">", ">=", "==", "!="}, sign)) {
      return std::nullopt;
    }
    const bool differs = sign == "!=";
    gate.bounds_.push_back(
        {sign[0] == '<' || differs, sign.ends_with('=') && !differs, sign[0] == '>' || differs, *limit});
  }
  return gate.bounds_.empty() ? std::nullopt : std::optional(gate);
}

bool Gate::passes(double value) const {
  return std::ranges::all_of(bounds_, [value](const Bound& bound) {
    return (bound.below && value < bound.limit) || (bound.equal && value == bound.limit) ||
           (bound.above && value > bound.limit);
  });
}

}  // namespace mlbuild
