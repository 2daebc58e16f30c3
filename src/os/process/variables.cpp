#include "os/process/variables.h"

#include <unistd.h>

namespace mlbuild {

const Variables& Variables::of_process() {
  static const Variables variables = [] {
    Map values;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view text = *entry;
      if (const size_t sign = text.find('='); sign != std::string_view::npos) {
        values.emplace(text.substr(0, sign), text.substr(sign + 1));
      }
    }
    return Variables(std::move(values));
  }();
  return variables;
}

std::optional<std::string> Variables::find(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace mlbuild
