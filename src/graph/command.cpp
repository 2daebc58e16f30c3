#include "graph/command.h"

#include <fmt/format.h>

#include "base/path.h"
#include "graph/shell_script.h"

namespace mlbuild {
namespace {

using Context = Placeholder::Context;

Strings placeholder_names(const Target& target) {
  Strings names;
  const auto add = [&](std::string_view group, const auto& list) {
    for (const auto& item : list) {
      names.push_back(fmt::format("{}.{}", group, item.name));
    }
  };
  add("inputs", target.inputs);
  add("outputs", target.outputs);
  add("params", target.params);
  if (target.rule_package) {
    names.emplace_back("rule.dir");
  }
  return names;
}

/// What a placeholder names. At most one member is set.
struct Subject {
  const Input* input = nullptr;
  const Output* output = nullptr;
  const Named<Value>* param = nullptr;
  bool rule_folder = false;

  bool exists() const { return input != nullptr || output != nullptr || param != nullptr || rule_folder; }
};

Subject subject_of(std::string_view placeholder, const Target& target) {
  const size_t dot = placeholder.find('.');
  const std::string_view group = placeholder.substr(0, dot);
  const std::string_view name = dot == std::string_view::npos ? "" : placeholder.substr(dot + 1);
  return {group == "inputs" ? find_named(target.inputs, name) : nullptr,
          group == "outputs" ? find_named(target.outputs, name) : nullptr,
          group == "params" ? find_named(target.params, name) : nullptr,
          placeholder == "rule.dir" && target.rule_package};
}

Strings words_of(const Placeholder& placeholder, const Target& target, const StepPaths& paths) {
  const Subject subject = subject_of(placeholder.name, target);
  if (subject.input != nullptr) {
    return {subject.input->absent ? "" : paths.input(*subject.input)};
  }
  if (subject.output != nullptr) {
    return {join_path(paths.outputs, subject.output->path)};
  }
  if (subject.param != nullptr) {
    return subject.param->value.words();
  }
  // Past the check, the only other name is an optional param that was not given.
  return {subject.rule_folder ? join_path(paths.root, *target.rule_package) : ""};
}

void check(const Placeholder& placeholder, const Target& target, const Location& location) {
  const auto refuse = [&](std::string_view problem, std::string hint) {
    return declaration_error(
        location,
        fmt::format("{}: ${{{{{}}}}} {}", target.label.text(), printable(placeholder.name), problem),
        std::move(hint));
  };
  const Subject subject = subject_of(placeholder.name, target);
  if (placeholder.name.empty()) {
    throw declaration_error(location, target.label.text() + " has a placeholder that is empty or not closed",
                            "a placeholder looks like ${{params.name}}");
  }
  if (!subject.exists() && !contains(target.unset_params, placeholder.name)) {
    throw refuse("names nothing that the target declares",
                 choice_hint(placeholder.name, placeholder_names(target)));
  }
  const bool is_number = subject.param != nullptr && subject.param->value.is_number();
  if (placeholder.context == Context::Unsafe || (placeholder.numeric_only && !is_number)) {
    throw refuse("stands where bash would evaluate it, as in arithmetic",
                 "do the arithmetic in the program, or use `expr` or `[ ... ]`");
  }
  if (subject.param == nullptr) {
    return;
  }
  const std::string text = join(subject.param->value.words(), " ");
  if (text.find('\0') != std::string::npos) {
    throw refuse("holds a NUL character, which no argument can", "read the value from $MLBUILD_PARAMS");
  }
}

/// Whether the text that is pasted into a quoted here-document would end it early, or lose its tabs.
bool breaks_document(const Placeholder& placeholder, std::string_view script, const Target& target) {
  const size_t start = script.rfind('\n', placeholder.start) + 1;
  const std::string_view line = script.substr(start, script.find('\n', placeholder.end) - start);
  const StepPaths paths{[](const Input& input) { return "/" + input.path; }, "/", "/"};
  const std::string filled = fill_placeholders(line, target, paths);
  const std::string value = join(words_of(placeholder, target, paths), " ");
  const bool leads = line.find_first_not_of('\t') == placeholder.start - start;
  if (placeholder.strips_tabs && (contains(value, "\n\t") || (leads && value.starts_with('\t')))) {
    return true;
  }
  return std::ranges::any_of(split(filled, '\n'),
                             [&](std::string_view piece) { return trim(piece) == placeholder.delimiter; });
}

/// Whether it is a bound or the stride of a range such as {1..9}, which bash expands before any variable.
bool is_in_range(const Placeholder& placeholder, std::string_view script) {
  const std::string_view before = script.substr(0, placeholder.start);
  const std::string_view after = script.substr(placeholder.end);
  return placeholder.context == Context::Bare && !placeholder.after_dollar &&
         ((before.ends_with('{') && after.starts_with("..")) ||
          (before.ends_with("..") && (after.starts_with('}') || after.starts_with(".."))));
}

/// What keeps the value from passing whole through the script around it; empty if nothing does.
std::string_view script_problem(const Placeholder& placeholder, std::string_view script,
                                const Target& target) {
  const Named<Value>* param = subject_of(placeholder.name, target).param;
  if (placeholder.context == Context::LiteralDocument) {
    return breaks_document(placeholder, script, target) ? "would not pass whole through its here-document"
                                                        : "";
  }
  if (is_in_range(placeholder, script) && (param == nullptr || param->value.type != Value::Type::Integer)) {
    return "stands in a range, and is not an integer";
  }
  const bool hands_functions_on = contains(script, "export -f") || contains(script, "declare -f");
  if (hands_functions_on && param != nullptr && param->value.words().size() != 1) {
    return "is a list, which bash cannot hand on with an exported function";
  }
  return {};
}

/// A word in $'...' quotes. It has no line break, so bash's line numbers stay those of the script.
std::string one_line_word(std::string_view text) {
  if (!contains(text, "\n")) {
    return shell_word(text);  // Which also suits an image that has only sh.
  }
  return "$'" + replace_all(replace_all(replace_all(text, "\\", "\\\\"), "'", "\\'"), "\n", "\\n") + "'";
}

std::string reference_to(const std::string& variable, bool is_list, const Placeholder& placeholder) {
  const std::string dollar = placeholder.after_dollar ? "\\$" : "";
  const std::string expansion = "${" + variable + (is_list ? "[@]}" : "}");
  switch (placeholder.context) {
    case Context::SingleQuoted:
      return "'\"" + expansion + "\"'";
    case Context::DollarQuoted:
      return "'\"" + expansion + "\"$'";
    case Context::DoubleQuoted:
    case Context::Document:
      return dollar + expansion;
    default:
      return dollar + "\"" + expansion + "\"";
  }
}

/// Values go into variables ahead of the script, which then only ever expands them.
std::string fill_script(std::string_view script, const Target& target, const StepPaths& paths) {
  std::string assignments;
  std::string body;
  size_t copied = 0;
  size_t count = 0;
  for (const Placeholder& placeholder : find_script_placeholders(script)) {
    body.append(script.substr(copied, placeholder.start - copied));
    copied = placeholder.end;
    Strings words = words_of(placeholder, target, paths);
    if (placeholder.context == Context::LiteralDocument || is_in_range(placeholder, script)) {
      body += join(words, " ");
      continue;
    }
    const std::string variable = fmt::format("_mlbuild{}", ++count);
    std::ranges::transform(words, words.begin(), one_line_word);
    // An exported function takes its references along to another shell.
    assignments += words.size() == 1 ? fmt::format("export {}={}; ", variable, words[0])
                                     : fmt::format("{}=({}); ", variable, join(words, " "));
    body += reference_to(variable, words.size() != 1, placeholder);
  }
  return assignments + body.append(script.substr(copied));
}

/// Fills one argument. As in bash, a list's first and last items join the text around it.
Strings fill_word(std::string_view text, const Target& target, const StepPaths& paths) {
  Strings filled(1);
  size_t copied = 0;
  for (const Placeholder& placeholder : find_placeholders(text)) {
    filled.back().append(text.substr(copied, placeholder.start - copied));
    copied = placeholder.end;
    const Strings words = words_of(placeholder, target, paths);
    if (words.empty() && placeholder.start == 0 && placeholder.end == text.size()) {
      return {};
    }
    for (size_t i = 0; i < words.size(); ++i) {
      (i == 0 ? filled.back() : filled.emplace_back()) += words[i];
    }
  }
  filled.back().append(text.substr(copied));
  return filled;
}

}  // namespace

void check_placeholders(const Target& target) {
  const Command& command = target.command;
  for (const std::string& word : command.words) {
    for (const Placeholder& placeholder :
         command.is_script ? find_script_placeholders(word) : find_placeholders(word)) {
      check(placeholder, target, command.location);
      const std::string_view problem = command.is_script ? script_problem(placeholder, word, target) : "";
      if (!problem.empty()) {
        throw declaration_error(
            command.location,
            fmt::format("{}: the value of {} {}", target.label.text(), placeholder.name, problem),
            "pass the value to a script of its own, as an argument");
      }
    }
  }
  for (const Named<std::string>& variable : target.env) {
    for (const Placeholder& placeholder : find_placeholders(variable.value)) {
      check(placeholder, target, variable.location);
    }
  }
}

Strings command_line(const Target& target, const StepPaths& paths) {
  if (target.command.is_script) {
    return {"bash", "-euo", "pipefail", "-c", fill_script(target.command.words.at(0), target, paths)};
  }
  Strings line;
  for (const std::string& word : target.command.words) {
    const Strings filled = fill_word(word, target, paths);
    line.insert(line.end(), filled.begin(), filled.end());
  }
  return line;
}

std::string fill_placeholders(std::string_view text, const Target& target, const StepPaths& paths) {
  return join(fill_word(text, target, paths), " ");
}

}  // namespace mlbuild
