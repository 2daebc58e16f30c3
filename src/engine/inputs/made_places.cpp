#include "engine/inputs/made_places.h"

#include <fmt/format.h>

#include "base/path.h"

namespace mlbuild {

std::string MadePlace::label_for(const std::string& package) const {
  return (label.package == package ? ":" + label.name : label.text()) + (is_only_output ? "" : "#" + output);
}

std::string MadePlace::input_for(const std::string& package) const {
  return fmt::format("{}_{} = {{ from = {}, at = {} }}", label.name, output, quote(label_for(package)),
                     quote(relative_path(path, package)));
}

MadePlace place_of(const Target& target, const Output& output) {
  const bool has_fixed_place = !output.from.empty() && !contains(output.from, "*");
  return {path_from(target.package(), has_fixed_place ? output.from : output.path), target.label, output.name,
          target.outputs.size() == 1};
}

std::vector<MadePlace> places_of(const Target& target) {
  std::vector<MadePlace> places;
  const std::string text =
      join(target.command.words, " ") + join(transformed(target.env, &Named<std::string>::value), " ");
  for (const Output& output : target.outputs) {
    if (target.kind == Target::Kind::Command && target.rule.empty() && target.label.member().empty() &&
        !target.each && !contains(text, "outputs." + output.name)) {
      places.push_back(place_of(target, output));
    }
  }
  return places;
}

}  // namespace mlbuild
