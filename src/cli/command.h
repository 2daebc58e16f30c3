#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace mlbuild::cli {

struct Option {
  std::string names;  ///< Such as "-j,--jobs". The last one is the name to ask `Arguments` for.
  std::string value;  ///< What the help calls its value; empty for a flag.
  std::string help;
};

/// What the user gave a command.
struct Arguments {
  Strings operands;
  std::map<std::string, Strings> options;
  size_t trailing = 0;  ///< How many of the operands came after `--`.
  Strings words;        ///< The whole command line, without the program's name.

  bool has(const std::string& option) const { return options.contains(option); }
  bool json() const { return has("--json"); }

  /// Every value of an option that may be repeated.
  Strings values(const std::string& option) const;

  /// The option's last value.
  std::optional<std::string> value(const std::string& option) const;

  /// The option's last value, which must be a whole number above zero.
  std::optional<int> count(const std::string& option) const;

  /// The option's last value, as `parse` reads it. If that gives nothing, throws an error that asks for
  /// `wanted`.
  template <class T>
  std::optional<T> parsed(const std::string& option, std::optional<T> (*parse)(std::string_view),
                          const std::string& wanted) const {
    const std::optional<std::string> text = value(option);
    const std::optional<T> result = text ? parse(*text) : std::nullopt;
    if (text && !result) {
      throw usage_error(option + " takes " + wanted + ", not " + quote(*text));
    }
    return result;
  }
};

/// Each command is one file that defines a function returning this. Every command takes --json.
struct CommandSpec {
  std::string name;
  std::string summary;
  std::string operands;  ///< Such as "[BEFORE] AFTER" or "LABEL...", which also says how many it takes.
  std::vector<Option> options;
  Strings examples;

  /// Returns the exit status, or throws an Error.
  std::function<int(const Arguments&)> run;

  std::string details;  ///< A paragraph for the help and the man page; may be empty.

  /// Such as `model register`. A command that has them has no operands, options or `run` of its own.
  std::vector<CommandSpec> subcommands;

  std::string group = "Commands";  ///< Its heading in the help. A group's commands stand together.

  /// Whether one subcommand's option, given to another, gets a note in place of an error.
  bool ignores_stray_options = false;
};

}  // namespace mlbuild::cli
