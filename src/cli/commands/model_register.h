#pragma once

#include "cli/command.h"

namespace mlbuild::cli {

/// `mlbuild model register LABEL|RUN NAME`.
int register_model(const Arguments& arguments, const std::string& subject, const std::string& name);

}  // namespace mlbuild::cli
