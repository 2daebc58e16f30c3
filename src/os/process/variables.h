#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/digest.h"

namespace mlbuild {

/// Environment variables. What can reach a step or a key takes them as a parameter.
class Variables {
 public:
  using Map = std::map<std::string, std::string, std::less<>>;

  explicit Variables(Map values) : values_(std::move(values)) {}

  /// The one place where this process's own are read, at the first call.
  static const Variables& of_process();

  std::optional<std::string> find(std::string_view name) const;
  const Map& all() const { return values_; }

 private:
  Map values_;
};

/// For the settings of the tools that mlbuild itself uses, such as a proxy.
inline std::optional<std::string> environment_variable(std::string_view name) {
  return Variables::of_process().find(name);
}

/// `#` and a digest, by which a variable can be recognised though its name is not recorded.
inline std::string hashed_name(std::string_view name) {
  constexpr size_t kDigits = 12;
  return "#" + Digest::of(name).hex().substr(0, kDigits);
}

}  // namespace mlbuild
