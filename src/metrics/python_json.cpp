#include "metrics/python_json.h"

#include <string>

#include "base/text.h"
#include "base/units.h"

namespace mlbuild {
namespace {

/// Python writes NaN and Infinity bare, and printf writes nan and inf. JSON has neither, so they become
/// strings.
std::string quote_if_special(const std::string& word) {
  return word.find_first_not_of("-NaInfity") == std::string::npos && parse_number(word) ? quote(word) : word;
}

}  // namespace

nlohmann::json parse_python_json(std::string_view text) {
  nlohmann::json value = nlohmann::json::parse(text, nullptr, false);
  if (value.is_discarded()) {
    value = nlohmann::json::parse(replace_json_words(text, quote_if_special), nullptr, false);
  }
  return value;
}

std::optional<double> json_number(const nlohmann::json& value) {
  if (value.is_string()) {
    return parse_number(value.get_ref<const std::string&>());
  }
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

}  // namespace mlbuild
