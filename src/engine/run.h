#pragma once

#include <optional>

#include "engine/cache.h"
#include "engine/checkpoint.h"
#include "engine/context.h"

namespace mlbuild {

/// Who runs the steps, and on what.
struct Operator {
  std::string user;
  std::string host;
  std::string processor;

  static Operator find();
};

struct RunRequest {
  const Action& action;
  const Operator& who;
  Strings gpus;
  Strings reasons;
  bool afresh = false;              ///< Without any checkpoint.
  const Result* compare = nullptr;  ///< For --check: compare with this, and store nothing.

  enum class Delivery {
    Outputs,  ///< Into the store and mlbuild-out.
    Store,
    Blobs,  ///< Into the store, but not as a result.
  };
  Delivery delivery = Delivery::Outputs;
  const RunRecord* earlier = nullptr;  ///< The record of `compare`, if the store may not have it.
  std::string run;                     ///< Its id, if it has one already.
  const InstalledEnvironment* environment = nullptr;  ///< If another process has provided it.
};

/// Runs a step once, with its key's lock held, and records how it went. After a success the blobs are
/// stored, then the result, then mlbuild-out is replaced. Throws only SourceChanged.
TargetReport run_once(BuildContext& context, Cache& cache, const RunRequest& request);

}  // namespace mlbuild
