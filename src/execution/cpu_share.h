#pragma once

#include <tuple>

#include "action/run_record.h"
#include "os/process/variables.h"

namespace mlbuild {

/// What a step with `cpus = "auto"` gets.
struct CpuShare {
  int threads = 0;  ///< 0 if the remote machine is to decide.
  int steps = 1;    ///< How many of the build's steps may be running on that machine, with this one.

  /// The threads that an earlier run had. Sums may differ in their last bits with another number.
  static CpuShare of(const RunRecord& record);

  /// On a remote machine, sets `threads` if it is 0.
  void decide_here(const Variables& variables);

  static auto fields(auto& self) { return std::tie(self.threads, self.steps); }
};

}  // namespace mlbuild
