#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mlbuild {

/// A `${{name}}` in a command.
struct Placeholder {
  /// What bash makes of the text around it.
  enum class Context {
    Bare,
    SingleQuoted,
    DollarQuoted,
    DoubleQuoted,
    Document,         ///< A here-document that expands variables.
    LiteralDocument,  ///< One that does not.
    Unsafe,           ///< Arithmetic, where bash would evaluate the value, or a here-document's delimiter.
  };

  size_t start = 0;
  size_t end = 0;
  std::string_view name;
  Context context = Context::Bare;
  bool after_dollar = false;  ///< A lone `$` stands before it.
  bool numeric_only = false;  ///< In `let` or a numeric `[[ ]]`, which evaluate anything but a number.
  bool strips_tabs = false;   ///< The here-document starts with `<<-`.
  std::string delimiter;      ///< Of its here-document.
};

/// `${{--amp}}` stands for that switch if the param `amp` is true, and else for nothing. This gives the
/// param's name; empty for any other placeholder.
std::string_view param_of_switch(std::string_view placeholder);

/// The placeholders in plain text, in order. One that is never closed has an empty name.
std::vector<Placeholder> find_placeholders(std::string_view text);

/// The placeholders of a bash script, with their contexts. Any in comments or after a backslash are left out.
std::vector<Placeholder> find_script_placeholders(std::string_view script);

/// A word of a script, as it is written.
struct ScriptWord {
  size_t start = 0;
  size_t end = 0;
};

/// The words of each simple command. Redirections, tests, arithmetic, `case` and substitutions are left out.
std::vector<std::vector<ScriptWord>> find_script_calls(std::string_view script);

/// Whether it is a bound or the stride of a range such as {1..9}, which bash expands before any variable.
bool is_in_range(const Placeholder& placeholder, std::string_view script);

}  // namespace mlbuild
