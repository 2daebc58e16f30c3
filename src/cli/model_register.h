#pragma once

#include "cli/command.h"

namespace mlbuild::cli {

/// `mlbuild model register LABEL NAME`.
int register_model(const Arguments& arguments, const std::string& label, const std::string& name);

}  // namespace mlbuild::cli
