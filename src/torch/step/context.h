#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

// What mlbuild tells a step through its environment, and what the step reports back.
namespace mlbuild::trainer {

/// An environment variable's value, unless it is unset or empty.
std::optional<std::string> variable(const char* name);

/// The number of threads that the step may use.
int given_cpus();

bool given_gpu();

/// Named results, in the order in which they are shown.
using Metrics = std::vector<std::pair<std::string, double>>;

/// Appends one line to $MLBUILD_METRICS, if it is set.
void report_metrics(const Metrics& metrics, std::optional<int> step = std::nullopt);

/// For example "loss 0.4112  accuracy 0.8531".
std::string describe(const Metrics& metrics);

/// Writes one line of the step's log at once.
void log_line(const std::string& line);

/// For a server, which would repeat a line for each request. Call it before there are threads.
void silence_log();

}  // namespace mlbuild::trainer
