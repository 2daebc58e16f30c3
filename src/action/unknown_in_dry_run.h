#pragma once

#include "base/error.h"

namespace mlbuild {

/// A dry run cannot tell whether a target is stale without doing something, such as solving its environment.
class UnknownInDryRun : public Error {
 public:
  explicit UnknownInDryRun(const std::string& message) : Error(Kind::Failure, message) {}
};

}  // namespace mlbuild
