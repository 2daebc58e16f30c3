#pragma once

#include "execution/outcome.h"
#include "execution/platform.h"

namespace mlbuild {

/// Runs and cancels jobs, and decides nothing about staleness. Thread-safe. tests/outside/contract_test.cpp
/// holds the contract.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual Platform& platform() = 0;

  /// Runs a job to its end, or until an interrupt, and brings its outputs into this build's store. The caller
  /// holds the job's lock. A job that an earlier build left is picked up. Throws only SourceChanged.
  virtual Outcome run(const Job& job, JobListener& listener) = 0;

  /// Stops the job of a run whose build died, unless a later build follows it. Says whether there was one.
  virtual bool cancel(const std::string& /*run*/) { return false; }
};

}  // namespace mlbuild
