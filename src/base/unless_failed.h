#pragma once

#include <optional>

#include "base/error.h"

namespace mlbuild {

/// What `work` returns, or nothing if it throws an Error. An interrupt is thrown on.
template <class Work>
auto unless_failed(const Work& work) -> std::optional<decltype(work())> {
  try {
    return work();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::Interrupted) {
      throw;
    }
    return std::nullopt;
  }
}

}  // namespace mlbuild
