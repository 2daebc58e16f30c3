#include "base/units.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <ctime>

#include "base/text.h"

namespace mlbuild {
namespace {

/// Removes and returns the characters at the start of `text` that are in `set`.
std::string_view take(std::string_view& text, std::string_view set) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(set));
  text = trim(text.substr(taken.size()));
  return taken;
}

std::optional<double> seconds_in(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 7> kUnits{
      {{"ms", 0.001}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}}};
  const auto* found = std::ranges::find(kUnits, unit, &std::pair<std::string_view, double>::first);
  return found != kUnits.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) {
    text.remove_prefix(1);
  }
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) {
    return std::nullopt;
  }
  return value;
}

std::optional<uint64_t> parse_size(std::string_view text) {
  text = trim(text);
  std::optional<double> bytes = parse_number(take(text, "0123456789."));
  if (!bytes) {
    return std::nullopt;
  }
  std::string unit = lowercase(text);
  const size_t power = unit.empty() ? std::string::npos : std::string_view("kmgtp").find(unit[0]);
  if (power != std::string::npos) {
    *bytes *= std::pow(1024.0, static_cast<double>(power + 1));
    unit.erase(0, unit.substr(1).starts_with('i') ? 2 : 1);
  }
  if ((!unit.empty() && unit != "b") || *bytes > 9e18) {
    return std::nullopt;
  }
  return static_cast<uint64_t>(*bytes);
}

std::optional<double> parse_duration(std::string_view text) {
  text = trim(text);
  if (text == "0") {
    return 0;
  }
  std::optional<double> total;
  while (!text.empty()) {
    const std::optional<double> count = parse_number(take(text, "0123456789."));
    const std::optional<double> unit = seconds_in(take(text, "smhdwin"));
    if (!count || !unit) {
      return std::nullopt;
    }
    total = total.value_or(0) + *count * *unit;
  }
  return total;
}

std::string size_text(uint64_t bytes) {
  if (bytes < kKiB) {
    return fmt::format("{} B", bytes);
  }
  auto value = static_cast<double>(bytes) / kKiB;
  size_t unit = 0;
  for (; value >= kKiB; ++unit) {
    value /= kKiB;
  }
  return fmt::format("{:.1f} {}iB", value, "KMGTPE"[unit]);
}

std::string duration_text(double seconds) {
  if (seconds < 60) {
    return fmt::format("{:.1f}s", seconds);
  }
  const auto whole = static_cast<int64_t>(seconds);
  if (whole < 3600) {
    return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  }
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string metric_text(double value) {
  const bool whole = std::abs(value) < 1e15 && (value == std::trunc(value) || std::abs(value) >= 1e4);
  return whole ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

std::string time_text(int64_t unix_milliseconds) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(time_t{unix_milliseconds / 1000}));
}

}  // namespace mlbuild
