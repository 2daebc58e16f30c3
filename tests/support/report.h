#pragma once

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <string>
#include <string_view>

#include "base/text.h"
#include "support/process.h"

namespace mlbuild::test {

/// Standard output as one JSON document; anything else fails the test. Needs <nlohmann/json.hpp>.
nlohmann::json json_of(const Outcome& outcome);

/// The value at a JSON pointer, such as "/targets/0/label": a string as it is, anything else as JSON,
/// and the empty string if there is none. It spares a test the time that the JSON header takes to compile.
std::string json_at(std::string_view document, const std::string& pointer = "");

struct TargetReport {
  std::string status;
  std::string reasons;  ///< One on each line.
  std::string error;
  std::string hints;
  std::string warnings;
  std::map<std::string, std::string> outputs;
  std::map<std::string, double> metrics;  ///< NaN for null.
};

/// What a build with --json said.
struct Report {
  explicit Report(const Outcome& outcome);

  bool ok = false;
  long build = 0;
  std::map<std::string, TargetReport> targets;
  std::string err;

  /// Fails the test if the target is not there.
  const TargetReport& operator[](const std::string& label) const;

  /// The names, without their packages, of the targets with this status: sorted, and separated by spaces.
  std::string with_status(std::string_view status) const;
  std::string ran() const { return with_status("ran"); }

  /// How often the command of a target that `step` declared really began.
  size_t starts(std::string_view name) const;
};

/// What such a command prints first.
std::string start_mark(std::string_view name);

}  // namespace mlbuild::test
