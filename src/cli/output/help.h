#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

// The help, which is 80 columns wide wherever it goes.
namespace mlbuild::cli {

std::string overview_text(const std::vector<CommandSpec>& commands);

/// `name` is as it is typed, such as "model register".
std::string help_text(const std::string& name, const CommandSpec& command);

}  // namespace mlbuild::cli
