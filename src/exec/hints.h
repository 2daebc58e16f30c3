#pragma once

#include <string>

#include "environment/access.h"
#include "environment/host_view.h"
#include "exec/job.h"

namespace mlbuild {

struct FailureScene {
  const Action& action;
  const Trace& trace;
  std::string_view log_tail;
  std::string work_tree;  ///< What stood for the root, as the step saw it.
  std::string root;
  const HostView& view;
};

/// Lines to add to a failed step's declaration: for files that exist but were hidden from it, and for the
/// network.
Strings declaration_hints(const FailureScene& scene);

}  // namespace mlbuild
