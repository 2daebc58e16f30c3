#pragma once

#include <string>

#include "base/digest.h"
#include "base/text.h"

namespace mlbuild {

/// The encoded sets of host inputs that a checkout has met on one executor. It takes a job to check any, so
/// that job is asked about them all. Thread-safe.
class KnownHostInputs {
 public:
  /// `settings` is a digest of all that decides which machine a job gets, and what it finds there.
  KnownHostInputs(const std::string& executor_folder, const Digest& settings);

  void add(const std::string& set) const;

  /// The latest first. Those that no build has met for 30 days are dropped.
  Strings all() const;

  /// Whether it held when it was last checked or used, with these settings.
  bool held(const std::string& set) const;
  void note(const std::string& set, bool holds) const;

 private:
  std::string folder_;
  std::string held_;
};

}  // namespace mlbuild
