#include "graph/flags.h"

#include <nlohmann/json.hpp>

#include "base/units.h"
#include "graph/shell_script.h"

namespace mlbuild {
namespace {

struct Word {
  std::string text;  ///< Without quotes.
  bool is_literal = true;
  size_t start = 0;
  size_t end = 0;
};

using Call = std::vector<Word>;

Word unquoted(std::string_view script, const ScriptWord& place) {
  Word word{.start = place.start, .end = place.end};
  char quote = 0;
  for (size_t at = place.start; at < place.end; ++at) {
    const char letter = script[at];
    if (const size_t close = script.find("}}", at);
        script.substr(at).starts_with("${{") && close < place.end) {
      word.text += script.substr(at, close + 2 - at);
      at = close + 1;
    } else if (quote == 0 ? letter == '\'' || letter == '"' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else if (quote == 0 && letter == '\\' && at + 1 < place.end) {
      word.text += script[++at] == '\n' ? "" : script.substr(at, 1);
    } else {
      word.is_literal =
          word.is_literal && (quote == '\'' || !contains(quote == 0 ? "$`*?[{~" : "$`\\", {&letter, 1}));
      word.text += letter;
    }
  }
  return word;
}

std::vector<Call> calls_in(const Command& command) {
  if (command.is_script) {
    const std::string_view script = command.words.at(0);
    return transformed(find_script_calls(script), [&](const std::vector<ScriptWord>& call) {
      return transformed(call, std::bind_front(unquoted, script));
    });
  }
  Call call;
  for (const std::string& word : command.words) {
    call.push_back({word, true, call.size(), call.size() + 1});
  }
  return {call};
}

/// The word as the start of a flag. It has no `lead` if it is none.
Flag flag_at(const Word& word) {
  const std::string& text = word.text;
  Flag flag{.values = {text}, .is_literal = word.is_literal, .start = word.start, .end = word.end};
  if (text.starts_with("${{-") && text.ends_with("}}")) {
    flag.lead = text.substr(3, text.size() - 5);
    flag.name = param_of_switch(flag.lead);
    return flag;
  }
  const size_t equals = text.find('=');
  const std::string lead = text.substr(0, equals);
  const std::string name =
      lead.substr(std::min({lead.find_first_not_of(lead[0] == '+' ? '+' : '-'), 2UL, lead.size()}));
  if (is_param_name(name) && !name.starts_with('-') && !parse_number(lead) &&
      (lead.starts_with('-') || equals != std::string::npos)) {
    flag.lead = lead;
    flag.name = name;
    flag.is_joined = equals != std::string::npos;
    flag.values = flag.is_joined ? Strings{text.substr(equals + 1)} : Strings();
  }
  return flag;
}

void add_flags(const Call& call, std::vector<Flag>& flags) {
  const size_t first = flags.size();
  for (const Word& word : call) {
    Flag next = flag_at(word);
    Flag* last = flags.size() > first ? &flags.back() : nullptr;
    const bool may_be_value = next.lead.empty() && (!word.text.starts_with('-') || parse_number(word.text));
    if (last != nullptr && !last->lead.empty() && !last->is_joined && may_be_value &&
        (last->values.empty() || (parse_number(last->values.back()) && parse_number(word.text)))) {
      last->values.push_back(word.text);
      last->is_literal = last->is_literal && word.is_literal;
      last->end = word.end;
    } else {
      flags.push_back(std::move(next));
    }
  }
}

/// Whether the call only prepares for the work, or tidies up after it.
bool is_housekeeping(const Call& call) {
  static const Strings programs{".",     "cat", "cd", "cp",  "echo",   "export", "ln",
                                "mkdir", "mv",  "rm", "set", "source", "tee",    "touch"};
  return contains(programs, call[0].text) ||
         std::ranges::all_of(call, [](const Word& word) { return flag_at(word).is_joined; });
}

}  // namespace

std::string Flag::placeholder() const {
  const std::vector<Placeholder> found =
      find_placeholders(values.size() == 1 ? values[0] : std::string_view());
  return found.size() == 1 && found[0].start == 0 && found[0].end == values[0].size()
             ? std::string(found[0].name)
             : "";
}

bool is_param_name(std::string_view name) {
  constexpr size_t kLongest = 200;
  return is_name(replace_all(replace_all(name, ".", "_"), "/", "_")) && is_name(name.substr(0, 1)) &&
         name.size() <= kLongest;
}

std::vector<Flag> flags_in(const Command& command) {
  std::vector<Flag> flags;
  for (const Call& call : calls_in(command)) {
    add_flags(call, flags);
  }
  return flags;
}

std::vector<Flag> flags_among(const Strings& words) {
  return flags_in({words, false});
}

Value value_as_typed(const std::string& word) {
  // Records and $MLBUILD_PARAMS are JSON, so a number has to be spelled as that allows.
  const nlohmann::json parsed = nlohmann::json::parse(word, nullptr, false);
  if (parsed.is_boolean() && trim(word) == word) {
    return Value::of_boolean(parsed.get<bool>());
  }
  if (parsed.is_number_integer() && std::to_string(parsed.get<int64_t>()) == word) {
    return {Value::Type::Integer, word};
  }
  const bool is_float = parsed.is_number_float() && word.find_first_of(".eE") != std::string::npos &&
                        word.find_first_not_of("0123456789+-.eE") == std::string::npos;
  return {is_float ? Value::Type::Float : Value::Type::String, word};
}

Value value_of(const Flag& flag) {
  const std::vector<Value> items = transformed(flag.values, value_as_typed);
  return items.empty()       ? Value::of_boolean(true)
         : items.size() == 1 ? items[0]
                             : Value{Value::Type::List, {}, items};
}

Strings words_with_param(const Flag& flag) {
  const std::string value = "${{params." + flag.name + "}}";
  return flag.is_joined        ? Strings{flag.lead + "=" + value}
         : flag.values.empty() ? Strings{"${{" + flag.lead + "}}"}
                               : Strings{flag.lead, value};
}

void replace_flag(Command& command, const Flag& flag, const Strings& words) {
  if (command.is_script) {
    command.words[0].replace(flag.start, flag.end - flag.start, join(words, " "));
    return;
  }
  const auto at = [&](size_t index) { return command.words.begin() + static_cast<ptrdiff_t>(index); };
  command.words.insert(command.words.erase(at(flag.start), at(flag.end)), words.begin(), words.end());
}

std::optional<size_t> place_for_arguments(const Command& command) {
  std::vector<Call> calls = calls_in(command);
  for (const Call& call : calls) {
    const auto word = std::ranges::find(call, "$@", &Word::text);
    if (word != call.end() && word != call.begin() && !word->is_literal) {
      return std::prev(word)->end;
    }
  }
  if (calls.size() > 1) {
    std::erase_if(calls, is_housekeeping);
  }
  return calls.size() == 1 ? std::optional(calls[0].back().end) : std::nullopt;
}

void insert_argument(Command& command, size_t place, const Flag& flag) {
  const bool is_param = !flag.lead.empty();
  const Strings words = is_param ? words_with_param(flag) : flag.values;
  if (command.is_script) {
    command.words[0].insert(place, " " + join(is_param ? words : transformed(words, shell_word), " "));
  } else {
    command.words.insert(command.words.begin() + static_cast<ptrdiff_t>(place), words.begin(), words.end());
  }
}

}  // namespace mlbuild
