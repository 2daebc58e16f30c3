#pragma once

#include "worker/attempt.h"
#include "worker/staging/step_folder.h"

namespace mlbuild {

/// What is known of a step that has just ended.
struct EndedStep {
  const Attempt& attempt;
  const StepFolder& folder;
  bool failed;
  std::string_view log_tail;
  std::string root;  ///< The workspace's.
  const HostView& view;
};

/// The workspace's files that the step looked for and could not see, each with what to declare. For a
/// discovery run, the caller's variables too. After a failure, all that may have made a step that works by
/// hand fail here, each with what mends it.
Strings hints_for(const EndedStep& scene);

}  // namespace mlbuild
