#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace mlbuild {

struct Holdup {
  std::string cause;
  bool needs_mending = false;  ///< Something is missing or refused, and waiting alone will not help.
};

/// What still holds up each Job and pod, by its name. Events stay for an hour after their cause has gone.
std::map<std::string, Holdup> holdups_in(nlohmann::json events);

}  // namespace mlbuild
