#pragma once

#include "action/action.h"

namespace mlbuild {

/// The one or two folders in which a running step writes its outputs, given its own folder. An output
/// whose placeholder the step is not given can only be written in the working folder.
Strings folders_written_by(const Action& action, const std::string& step_folder);

}  // namespace mlbuild
