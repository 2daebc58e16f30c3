#pragma once

#include <string>

#include "sandbox/sandbox_spec.h"
#include "worker/attempt.h"
#include "worker/staging/staging.h"

namespace mlbuild {

/// What this machine gives a step.
struct SandboxSite {
  Isolation isolation;
  const HostView& view;
  Store& store;
  std::string anchor;
  std::string python_hook;  ///< The folder with sitecustomize.py.

  /// If set, a short path to make a link at and give as TMPDIR. A socket's path has room for 107 bytes.
  std::string temporary_link;

  std::string root;      ///< The workspace's.
  bool observes = true;  ///< As far as is known.
};

/// Describes the sandbox for a job that is staged in `folder`, and writes its params there.
SandboxSpec describe_sandbox(const Attempt& attempt, const std::string& folder, const Staged& staged,
                             const SandboxSite& site);

// Files in the step's folder. It may append metrics, and warnings, one on each line.
constexpr std::string_view kParamsFile = "params.json";
constexpr std::string_view kMetricsFile = "metrics.jsonl";
constexpr std::string_view kWarningsFile = "warnings";

}  // namespace mlbuild
