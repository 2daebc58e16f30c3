#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace mlbuild::trainer {

/// A failure that the user can act on. Its message names the place and the cause; `main` prints it.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace mlbuild::trainer
