#pragma once

#include <functional>
#include <string>

#include "graph/target.h"

namespace mlbuild {

/// The words that a placeholder stands for, by its name, such as `params.lr`.
using PlaceholderValues = std::function<Strings(std::string_view)>;

/// The program and arguments to run. `more` need a `place_for_arguments` or a "$@", and are filled in too.
Strings command_line(const Command& command, const PlaceholderValues& values, const Strings& more = {});

/// `text` with its placeholders filled, and a list's items separated by spaces.
std::string fill_placeholders(std::string_view text, const PlaceholderValues& values);

/// What `params.NAME` or a switch stands for; nothing for any other placeholder, or if there is no such
/// param.
std::optional<Strings> words_of_param(std::string_view placeholder, const std::vector<Named<Value>>& params);

/// The command with its params filled in, unquoted, to search for what it names.
std::string text_with_params(const Command& command, const std::vector<Named<Value>>& params);

/// A script that only starts one program, which can be done without a shell.
struct PlainCommand {
  Strings words;
  std::string output;  ///< The file after a last `>`, if there is one.

  static auto fields(auto& self) { return std::tie(self.words, self.output); }
};

/// Without words if the command is anything more, or is no script.
PlainCommand plain_command(const Command& command, const PlaceholderValues& values);

}  // namespace mlbuild
