#pragma once

#include <functional>
#include <string>

#include "graph/target.h"

namespace mlbuild {

/// Where a step finds its files, for placeholders.
struct StepPaths {
  std::function<std::string(const Input&)> input;
  std::string outputs;  ///< The folder that holds the outputs.
  std::string root;     ///< The folder that stands for `//`.
};

/// Throws a declaration error for a placeholder that names nothing, or whose value could not be
/// passed on unchanged where it stands.
void check_placeholders(const Target& target);

/// The program and arguments to run.
Strings command_line(const Target& target, const StepPaths& paths);

/// `text` with its placeholders filled, and a list's items separated by spaces.
std::string fill_placeholders(std::string_view text, const Target& target, const StepPaths& paths);

}  // namespace mlbuild
