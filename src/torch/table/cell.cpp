#include "table/cell.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>

#include "table/text.h"

namespace mlbuild::trainer {
namespace {

using Spellings = std::initializer_list<std::string_view>;

bool strip_prefix(std::string_view& text, Spellings prefixes) {
  const auto* found =
      std::ranges::find_if(prefixes, [&](std::string_view one) { return text.starts_with(one); });
  if (found == prefixes.end()) {
    return false;
  }
  text = trim(text.substr(found->size()));
  return true;
}

bool strip_suffix(std::string_view& text, Spellings suffixes) {
  const auto* found =
      std::ranges::find_if(suffixes, [&](std::string_view one) { return text.ends_with(one); });
  if (found == suffixes.end()) {
    return false;
  }
  text = trim(text.substr(0, text.size() - found->size()));
  return true;
}

/// Characters outside ASCII count, since they may be full-width digits.
bool may_have_digit(std::string_view text) {
  return std::ranges::any_of(text,
                             [](unsigned char byte) { return (byte >= '0' && byte <= '9') || byte > 0x7F; });
}

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) {
    return std::nullopt;
  }
  return value;
}

/// Digits with their separators, rewritten as C spells them.
std::optional<std::string> plain_digits(std::string_view text, bool decimal_comma) {
  static const RE2 with_point(R"((\d*|[1-9]\d{0,2}(?:[, ']\d{3})+)(?:\.(\d*))?(e[-+]?\d+)?)");
  static const RE2 with_comma(R"((\d*|[1-9]\d{0,2}(?:[. ']\d{3})+)(?:,(\d*))?(e[-+]?\d+)?)");
  std::string whole;
  std::string fraction;
  std::string exponent;
  if (!RE2::FullMatch(std::string(text), decimal_comma ? with_comma : with_point, &whole, &fraction,
                      &exponent)) {
    return std::nullopt;
  }
  std::erase_if(whole, [](char character) { return character < '0' || character > '9'; });
  return whole + "." + fraction + exponent;
}

int month_number(std::string_view name) {
  constexpr std::array<std::string_view, 12> kMonths = {"january",   "february", "march",    "april",
                                                        "may",       "june",     "july",     "august",
                                                        "september", "october",  "november", "december"};
  const std::string start = fold(name);
  const auto* found =
      std::ranges::find_if(kMonths, [&](std::string_view month) { return month.starts_with(start); });
  return static_cast<int>(found - kMonths.begin()) + 1;
}

double days_since_1970(std::chrono::year_month_day date) {
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
}

/// Reads a date from the start of `text`, and leaves what follows it there.
std::optional<std::chrono::year_month_day> take_day(std::string& text, bool day_first) {
  static const RE2 year_leads(R"((\d{4})[-/.](\d\d?)[-/.](\d\d?)(.*))");
  static const RE2 year_ends(R"((\d\d?)[-/.](\d\d?)[-/.](\d{4})(.*))");
  static const RE2 day_then_name(R"((\d\d?)[- ]([A-Za-z]{3,9})[- ](\d{4})(.*))");
  static const RE2 name_then_day(R"(([A-Za-z]{3,9})\.? (\d\d?),? (\d{4})(.*))");
  int year = 0;
  int month = 0;
  int day = 0;
  std::string name;
  std::string rest;
  if (RE2::FullMatch(text, day_then_name, &day, &name, &year, &rest) ||
      RE2::FullMatch(text, name_then_day, &name, &day, &year, &rest)) {
    month = month_number(name);
  } else if (RE2::FullMatch(text, year_ends, &month, &day, &year, &rest)) {
    if (day_first) {
      std::swap(month, day);
    }
  } else if (!RE2::FullMatch(text, year_leads, &year, &month, &day, &rest)) {
    return std::nullopt;
  }
  text = rest;
  const auto date = std::chrono::year(year) / month / day;
  return date.ok() ? std::optional(date) : std::nullopt;
}

/// Seconds since midnight in UTC, for what follows a date.
std::optional<double> parse_time(const std::string& text) {
  static const RE2 time(R"((?i),?[T ](\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([AP]M)? ?)"
                        R"((?:Z|UTC|GMT|([-+])(\d\d):?(\d\d)?)?)");
  int hour = 0;
  int minute = 0;
  std::string second;
  std::string half;
  std::string zone_sign;
  std::string zone_hour;
  std::string zone_minute;
  if (!RE2::FullMatch(text, time, &hour, &minute, &second, &half, &zone_sign, &zone_hour, &zone_minute)) {
    return std::nullopt;
  }
  if (!half.empty()) {
    hour = hour % 12 + (fold(half) == "pm" ? 12 : 0);
  }
  const double zone = parse_plain(zone_hour).value_or(0) * 60 + parse_plain(zone_minute).value_or(0);
  const double minutes = hour * 60 + minute - (zone_sign == "-" ? -zone : zone);
  return minutes * 60 + parse_plain(second).value_or(0);
}

}  // namespace

bool spells_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 17> kSpellings = {"",     "na",  "n/a",  "n.a.", "#n/a", "#na",
                                                           "<na>", "nan", "-nan", "nat",  "null", "none",
                                                           "\\n",  "?",   "-",    "--",   "—"};
  constexpr size_t kLongest = 4;
  const bool starts_with_digit = !cell.empty() && cell.front() >= '0' && cell.front() <= '9';
  return cell.size() <= kLongest && !starts_with_digit && contains(kSpellings, fold(cell));
}

std::optional<double> parse_number(std::string_view cell, bool decimal_comma) {
  // Most cells are plain numbers or plain words, and are read without a pattern.
  if (!may_have_digit(cell)) {
    return std::nullopt;
  }
  if (const auto value = parse_plain(cell)) {
    const size_t point = cell.find('.');
    if (!decimal_comma || point == std::string_view::npos) {
      return value;
    }
    const bool may_group_thousands = cell.size() - point == std::string_view(".000").size();
    if (!may_group_thousands) {
      return std::nullopt;
    }
  }
  const std::string folded = fold(cell);
  cell = folded;
  const Spellings currency = {"$", "€", "£", "¥", "₹"};
  // Spreadsheets put an apostrophe before a number that is to stay text.
  strip_prefix(cell, {"'"});
  const bool in_brackets = cell.starts_with('(') && strip_suffix(cell, {")"}) && strip_prefix(cell, {"("});
  bool negative = in_brackets || strip_prefix(cell, {"-"});
  strip_prefix(cell, {"+"});
  if (!strip_prefix(cell, currency)) {
    strip_suffix(cell, currency);
  }
  negative = negative || strip_prefix(cell, {"-"}) || strip_suffix(cell, {"-"});
  const bool is_percentage = strip_suffix(cell, {"%"});

  const auto digits = plain_digits(cell, decimal_comma);
  // An exponent, unlike a division, rounds 12.3% exactly as 0.123 is rounded.
  const auto value = digits ? parse_plain(*digits + (is_percentage ? "e-2" : "")) : std::nullopt;
  return value && negative ? -*value : value;
}

std::optional<double> parse_any_number(std::string_view cell) {
  const auto value = parse_number(cell, false);
  return value ? value : parse_number(cell, true);
}

bool looks_like_code(std::string_view cell) {
  return cell.size() > 2 && cell.starts_with('0') &&
         cell.find_first_not_of("0123456789") == std::string_view::npos;
}

std::optional<double> parse_month(std::string_view cell) {
  static const RE2 year_leads(R"(([12]\d{3})[-/](\d\d))");
  static const RE2 name_leads(R"(([A-Za-z]{3,9})\.?[- ]([12]\d{3}))");
  const std::string text(cell);
  int year = 0;
  int month = 0;
  std::string name;
  if (RE2::FullMatch(text, name_leads, &name, &year)) {
    month = month_number(name);
  } else if (!RE2::FullMatch(text, year_leads, &year, &month)) {
    return std::nullopt;
  }
  const auto date = std::chrono::year(year) / month / 1;
  return date.ok() ? std::optional(days_since_1970(date)) : std::nullopt;
}

std::optional<double> parse_date(std::string_view cell, bool day_first) {
  constexpr double kSecondsPerDay = 86400;
  if (!may_have_digit(cell)) {
    return std::nullopt;
  }
  std::string text(cell);
  const auto day = take_day(text, day_first);
  if (!day) {
    return parse_month(cell);
  }
  const auto seconds = text.empty() ? 0.0 : parse_time(text);
  if (!seconds) {
    return std::nullopt;
  }
  return (days_since_1970(*day) * kSecondsPerDay + *seconds) / kSecondsPerDay;
}

}  // namespace mlbuild::trainer
