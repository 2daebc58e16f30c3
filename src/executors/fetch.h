#pragma once

#include "execution/executor.h"
#include "os/process/variables.h"

namespace mlbuild {

/// Does the work of `fetch` targets, on this machine. A checksum decides the result, so it needs no sandbox.
class FetchExecutor : public Executor {
 public:
  FetchExecutor(Executor& local, Store& store, const Variables& variables)
      : local_(local), store_(store), variables_(variables) {}

  Platform& platform() override { return local_.platform(); }
  Outcome run(const Job& job, JobListener& listener) override;

 private:
  Executor& local_;
  Store& store_;
  const Variables& variables_;
};

}  // namespace mlbuild
