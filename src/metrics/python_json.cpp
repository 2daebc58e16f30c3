#include "metrics/python_json.h"

#include <algorithm>
#include <string>

#include "base/text.h"
#include "base/units.h"

namespace mlbuild {
namespace {

/// Python writes NaN and Infinity bare, and printf writes nan and inf. JSON has neither, so they become
/// strings.
std::string quote_special_numbers(std::string_view line) {
  std::string quoted;
  bool in_string = false;
  for (size_t at = 0; at < line.size();) {
    size_t length = in_string && line[at] == '\\' ? 2 : 1;
    in_string = in_string != (line[at] == '"');
    if (!in_string) {
      length = std::max<size_t>(1, std::min(line.find_first_not_of("-NaInfity", at), line.size()) - at);
    }
    const std::string_view piece = line.substr(at, length);
    quoted += length >= 3 && parse_number(piece) ? quote(piece) : std::string(piece);
    at += length;
  }
  return quoted;
}

}  // namespace

nlohmann::json parse_python_json(std::string_view text) {
  nlohmann::json value = nlohmann::json::parse(text, nullptr, false);
  if (value.is_discarded()) {
    value = nlohmann::json::parse(quote_special_numbers(text), nullptr, false);
  }
  return value;
}

}  // namespace mlbuild
