#include "cli/output/json_output.h"

#include <fmt/format.h>

#include <cmath>
#include <cstdio>

#include "cli/output/layout.h"

namespace mlbuild::cli {

namespace {

bool printed = false;

}  // namespace

bool has_printed_json() {
  return printed;
}

void print_json(const Json& document) {
  print_json_text(json_text(document));
}

void print_answer(bool as_json, const Json& document, std::string_view text) {
  print_verbatim(as_json, document, wrapped(text, width_of(stdout)) + "\n");
}

void print_verbatim(bool as_json, const Json& document, std::string_view text) {
  if (as_json) {
    print_json(document);
  } else {
    fmt::print("{}", text);
  }
}

std::string json_text(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace);
}

void print_json_text(std::string_view text) {
  printed = true;
  fwrite(text.data(), 1, text.size(), stdout);
  fputc('\n', stdout);
}

Json metric_json(double value) {
  constexpr double kLargestExactInteger = 9007199254740992.0;
  if (value == std::trunc(value) && std::abs(value) <= kLargestExactInteger) {
    return static_cast<int64_t>(value);
  }
  return value;
}

Json param_json(std::string_view text) {
  const Json parsed = Json::parse(text, nullptr, false);
  return parsed.is_discarded() ? Json(text) : parsed;
}

}  // namespace mlbuild::cli
