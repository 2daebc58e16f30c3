#include "step/params.h"

#include "step/context.h"
#include "step/files.h"

namespace mlbuild::trainer {

Params Params::from_environment() {
  const auto path = variable("MLBUILD_PARAMS");
  return Params(path ? read_json(*path) : nlohmann::json::object());
}

double Params::fraction(const std::string& name) const {
  const auto value = get<double>(name);
  if (value < 0 || value >= 1) {
    throw Error("param {}: {} must be at least 0 and less than 1", name, value);
  }
  return value;
}

}  // namespace mlbuild::trainer
