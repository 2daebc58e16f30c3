#include "engine/events.h"

#include <array>

namespace mlbuild {

std::string_view status_name(Status status) {
  constexpr std::array<std::string_view, 5> kNames{"skipped", "cached", "ran", "failed", "stale"};
  return kNames.at(static_cast<size_t>(status));
}

}  // namespace mlbuild
