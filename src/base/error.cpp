#include "base/error.h"

#include <fmt/format.h>

#include <system_error>

#include "base/text.h"

namespace mlbuild {

Error::Error(Kind kind, const std::string& message, std::string hint, Location location)
    : std::runtime_error(message), kind_(kind), hint_(std::move(hint)), location_(std::move(location)) {}

Error failure(const std::string& message, std::string hint) {
  return {Error::Kind::Failure, message, std::move(hint)};
}

Error usage_error(const std::string& message, std::string hint) {
  return {Error::Kind::Usage, message, std::move(hint)};
}

Error declaration_error(Location location, const std::string& message, std::string hint) {
  return {Error::Kind::Usage, message, std::move(hint), std::move(location)};
}

Error system_failure(std::string_view operation, std::string_view path, int code) {
  const bool full = code == ENOSPC || code == EDQUOT;
  Error error = failure(
      fmt::format("cannot {} {}: {}", operation, printable(path), std::generic_category().message(code)),
      full ? "free some space, for example with `mlbuild gc --max-size 10G`" : "");
  error.system_code = code;
  return error;
}

}  // namespace mlbuild
