#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mlbuild {

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;

/// A whole decimal number, possibly with a fraction or exponent; "nan" and "inf" too.
std::optional<double> parse_number(std::string_view text);

/// Bytes, from "0", "512M", "1.5 GiB" and the like. Units are powers of 1024.
std::optional<uint64_t> parse_size(std::string_view text);

/// Seconds, from "90s", "4h", "1h30m", "30d" and the like.
std::optional<double> parse_duration(std::string_view text);

std::string size_text(uint64_t bytes);
std::string duration_text(double seconds);

/// A measured value, with few enough digits to read at a glance.
std::string metric_text(double value);

/// ISO 8601, in UTC.
std::string time_text(int64_t unix_milliseconds);

}  // namespace mlbuild
