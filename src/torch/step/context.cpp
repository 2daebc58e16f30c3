#include "step/context.h"

#include <nlohmann/json.hpp>

#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

bool is_silent = false;

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') {
    return std::nullopt;
  }
  return value;
}

int given_cpus() {
  const std::string text = variable("MLBUILD_CPUS").value_or("1");
  int count = 0;
  std::from_chars(text.data(), text.data() + text.size(), count);
  if (count < 1) {
    throw Error("MLBUILD_CPUS is \"{}\", which is not a count of threads", text);
  }
  return count;
}

bool given_gpu() {
  return variable("CUDA_VISIBLE_DEVICES").has_value();
}

void report_metrics(const Metrics& metrics, std::optional<int> step) {
  const auto path = variable("MLBUILD_METRICS");
  if (!path) {
    return;
  }
  auto line = nlohmann::ordered_json::object();
  if (step) {
    line["step"] = *step;
  }
  for (const auto& [name, value] : metrics) {
    const bool is_count = value == std::trunc(value) && std::abs(value) < 1e15;
    if (is_count) {
      line[name] = static_cast<int64_t>(value);
    } else {
      line[name] = value;
    }
  }
  std::ofstream file(*path, std::ios::app);
  file << line.dump() + "\n" << std::flush;
  if (!file) {
    throw Error("cannot append metrics to {}", *path);
  }
}

std::string describe(const Metrics& metrics) {
  std::string text;
  for (const auto& [name, value] : metrics) {
    text += fmt::format("{}{} {:.4f}", text.empty() ? "" : "  ", name, value);
  }
  return text;
}

void log_line(const std::string& line) {
  if (!is_silent) {
    std::puts(line.c_str());
    std::fflush(stdout);
  }
}

void silence_log() {
  is_silent = true;
}

}  // namespace mlbuild::trainer
