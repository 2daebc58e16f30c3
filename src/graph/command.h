#pragma once

#include <functional>
#include <string>

#include "graph/target.h"

namespace mlbuild {

/// The words that a placeholder stands for, by its name, such as `params.lr`.
using PlaceholderValues = std::function<Strings(std::string_view)>;

/// The program and arguments to run.
Strings command_line(const Command& command, const PlaceholderValues& values);

/// `text` with its placeholders filled, and a list's items separated by spaces.
std::string fill_placeholders(std::string_view text, const PlaceholderValues& values);

}  // namespace mlbuild
