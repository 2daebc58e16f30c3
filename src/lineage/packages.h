#pragma once

#include <set>

#include "action/run_record.h"

namespace mlbuild {

struct UsedPackage {
  std::string name;
  std::string version;
  bool is_conda = false;  ///< Otherwise it is a Python distribution.

  auto operator<=>(const UsedPackage&) const = default;
};

/// The packages of a run's declared environment, and the machine's distributions that it used.
std::set<UsedPackage> packages_used(const RunRecord& record, const ObservedInputs& host_inputs);

}  // namespace mlbuild
