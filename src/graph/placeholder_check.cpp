#include "graph/placeholder_check.h"

#include <fmt/format.h>

#include "graph/command.h"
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
  if (const std::string_view param = param_of_switch(placeholder); !param.empty()) {
    return {.param = find_named(target.params, param)};
  }
  const size_t dot = placeholder.find('.');
  const std::string_view group = placeholder.substr(0, dot);
  const std::string_view name = dot == std::string_view::npos ? "" : placeholder.substr(dot + 1);
  return {group == "inputs" ? find_named(target.inputs, name) : nullptr,
          group == "outputs" ? find_named(target.outputs, name) : nullptr,
          group == "params" ? find_named(target.params, name) : nullptr,
          placeholder == "rule.dir" && target.rule_package};
}

void check(const Placeholder& placeholder, const Target& target, const Location& location) {
  const auto refuse = [&](std::string_view problem, std::string hint) {
    return target.error(location, fmt::format("${{{{{}}}}} {}", printable(placeholder.name), problem),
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
  if (placeholder.name.starts_with('-') && subject.param->value.type != Value::Type::Boolean) {
    throw refuse("is a switch, so its param must be true or false", "");
  }
  const bool is_number = subject.param != nullptr && subject.param->value.is_number();
  if (placeholder.context == Context::Unsafe || (placeholder.numeric_only && !is_number)) {
    throw refuse("stands where bash would evaluate it, as in arithmetic",
                 "do the arithmetic in the program, or use `expr` or `[ ... ]`");
  }
  if (subject.param != nullptr && join(subject.param->value.words(), " ").find('\0') != std::string::npos) {
    throw refuse("holds a NUL character, which no argument can", "read the value from $MLBUILD_PARAMS");
  }
}

/// Whether the text that is pasted into a quoted here-document would end it early, or lose its tabs.
bool breaks_document(const Placeholder& placeholder, std::string_view script, const Target& target) {
  const size_t start = script.rfind('\n', placeholder.start) + 1;
  const std::string_view line = script.substr(start, script.find('\n', placeholder.end) - start);
  const auto values = [&](std::string_view name) {
    const Subject subject = subject_of(name, target);
    if (subject.param != nullptr) {
      return words_of_param(name, target.params).value();
    }
    const bool is_given = subject.exists() && (subject.input == nullptr || !subject.input->absent);
    return Strings{!is_given ? "" : "/" + (subject.output != nullptr ? subject.output->path : "")};
  };
  const std::string filled = fill_placeholders(line, values);
  const std::string value = join(values(placeholder.name), " ");
  const bool leads = line.find_first_not_of('\t') == placeholder.start - start;
  if (placeholder.strips_tabs && (contains(value, "\n\t") || (leads && value.starts_with('\t')))) {
    return true;
  }
  return std::ranges::any_of(split(filled, '\n'),
                             [&](std::string_view piece) { return trim(piece) == placeholder.delimiter; });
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
  if (hands_functions_on && param != nullptr &&
      words_of_param(placeholder.name, target.params).value().size() != 1) {
    return "is a list, which bash cannot hand on with an exported function";
  }
  return {};
}

/// Text that would be a placeholder with `${{` and `}}` around its name.
struct NearMiss {
  std::string_view text;
  std::string_view name;
};

std::vector<NearMiss> find_near_misses(std::string_view text) {
  constexpr std::string_view kNameLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  constexpr size_t kLongestName = 256;
  std::vector<NearMiss> found;
  for (size_t at = text.find('{'); at != std::string_view::npos; at = text.find('{', at + 1)) {
    const bool after_dollar = at > 0 && text[at - 1] == '$';
    const bool is_doubled = text.substr(at).starts_with("{{");
    if (after_dollar == is_doubled) {
      continue;
    }
    const std::string_view closing = is_doubled ? "}}" : "}";
    const std::string_view rest = text.substr(at + closing.size(), kLongestName);
    const size_t length = rest.find(closing);
    const std::string_view name = trim(rest.substr(0, length));
    const bool has_group =
        name.starts_with("params.") || name.starts_with("inputs.") || name.starts_with("outputs.");
    if (length != std::string_view::npos && has_group &&
        name.find_first_not_of(kNameLetters) == std::string_view::npos) {
      found.push_back({text.substr(after_dollar ? at - 1 : at, length + (is_doubled ? 4 : 3)), name});
    }
  }
  return found;
}

/// Calls `visit` with each word of the command and each value of `env`, and its place.
void visit_texts(const Target& target, const auto& visit) {
  for (const std::string& word : target.command.words) {
    visit(word, target.command.location);
  }
  for (const Named<std::string>& variable : target.env) {
    visit(variable.value, variable.location);
  }
}

/// Whether the step gets the value through a placeholder or $MLBUILD_PARAMS.
bool reaches_step(std::string_view name, const Target& target) {
  bool reaches = false;
  visit_texts(target, [&](std::string_view text, const Location& /*location*/) {
    const std::vector<Placeholder> placeholders = find_placeholders(text);
    reaches = reaches || find_named(placeholders, name) != nullptr ||
              (name.starts_with("params.") && contains(text, "MLBUILD_PARAMS"));
  });
  return reaches;
}

void check_near_misses(const Target& target) {
  visit_texts(target, [&](std::string_view text, const Location& location) {
    for (const NearMiss& miss : find_near_misses(text)) {
      if (subject_of(miss.name, target).exists() && !reaches_step(miss.name, target)) {
        throw target.error(
            location,
            fmt::format("`{}` is not a placeholder, so it would not be filled in", printable(miss.text)),
            fmt::format(
                "did you mean `${{{{{}}}}}`? If another tool is meant to read this text, pass it as a param",
                miss.name));
      }
    }
  });
}

}  // namespace

Strings misspelled_placeholders(const Target& target) {
  Strings messages;
  visit_texts(target, [&](std::string_view text, const Location& location) {
    for (const NearMiss& miss : find_near_misses(text)) {
      const std::string place =
          location.file ? fmt::format("{}:{}: ", printable(*location.file), location.line) : "";
      messages.push_back(
          fmt::format("{}`{}` is not a placeholder, so it was not filled in; did you mean `${{{{{}}}}}`?",
                      place, printable(miss.text), miss.name));
    }
  });
  sort_unique(messages);
  return messages;
}

void check_placeholders(const Target& target) {
  const Command& command = target.command;
  for (const std::string& word : command.words) {
    for (const Placeholder& placeholder :
         command.is_script ? find_script_placeholders(word) : find_placeholders(word)) {
      check(placeholder, target, command.location);
      const std::string_view problem = command.is_script ? script_problem(placeholder, word, target) : "";
      if (!problem.empty()) {
        throw target.error(command.location, fmt::format("the value of {} {}", placeholder.name, problem),
                           "pass the value to a script of its own, as an argument");
      }
    }
  }
  for (const Named<std::string>& variable : target.env) {
    for (const Placeholder& placeholder : find_placeholders(variable.value)) {
      check(placeholder, target, variable.location);
    }
  }
  for (const std::string& word : target.script_checkpoint.args) {
    for (const Placeholder& placeholder : find_placeholders(word)) {
      check(placeholder, target, target.script_checkpoint.location);
    }
  }
  check_near_misses(target);
}

}  // namespace mlbuild
