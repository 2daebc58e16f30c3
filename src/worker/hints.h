#pragma once

#include "environment/host/access.h"
#include "environment/host/host_view.h"
#include "sandbox/sandbox_spec.h"
#include "worker/attempt.h"

namespace mlbuild {

/// What is known of a step that has just ended.
struct FailureContext {
  const Attempt& attempt;
  const Trace& trace;
  std::string_view log_tail;
  const SandboxSpec& spec;
  std::string root;  ///< The workspace's.
  const HostView& view;
};

/// The workspace's files that the step looked for and could not see, each with what to declare. For a
/// discovery run, the caller's variables too.
Strings unseen_files(const FailureContext& scene);

/// Why a step that works by hand may have failed here, each with what mends it.
Strings failure_hints(const FailureContext& scene);

}  // namespace mlbuild
