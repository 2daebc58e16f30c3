#pragma once

#include "base/error.h"

namespace mlbuild {

/// A dry run cannot tell whether a target is stale without doing something, such as solving its environment.
class Undecided : public Error {
 public:
  explicit Undecided(const std::string& message) : Error(Kind::Failure, message) {}
};

}  // namespace mlbuild
