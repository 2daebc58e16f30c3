#include "graph/shell_script.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace mlbuild {
namespace {

using Context = Placeholder::Context;

Placeholder placeholder_at(std::string_view text, size_t start) {
  const size_t close = text.find("}}", start);
  if (close == std::string_view::npos) {
    return {.start = start, .end = text.size()};
  }
  return {.start = start, .end = close + 2, .name = trim(text.substr(start + 3, close - start - 3))};
}

bool ends_word(char letter) {
  return std::string_view(" \t\n;&|()<>").find(letter) != std::string_view::npos;
}

bool is_identifier_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

/// Follows bash's quoting far enough to tell each placeholder's context. Values travel in variables,
/// so a construct that it misreads can split a value into words, but cannot run it.
class Scanner {
 public:
  explicit Scanner(std::string_view script) : text_(script) { commands('\0'); }

  std::vector<Placeholder> placeholders() && { return std::move(found_); }
  std::vector<std::vector<ScriptWord>> calls() && { return std::move(calls_); }

 private:
  struct Document {
    std::string delimiter;
    bool literal = false;
    bool strips_tabs = false;
  };

  static constexpr int kDeepest = 200;

  bool done() const { return at_ >= text_.size(); }
  char peek() const { return done() ? '\0' : text_[at_]; }
  bool sees(std::string_view word) const { return !done() && text_.substr(at_).starts_with(word); }

  bool take(std::string_view word) {
    const bool seen = sees(word);
    at_ += seen ? word.size() : 0;
    return seen;
  }

  bool take_placeholder(Context context) {
    if (peek() != '$') {
      return false;
    }
    const bool expands =
        context == Context::Bare || context == Context::DoubleQuoted || context == Context::Document;
    const bool after_dollar = expands && sees("$${{");
    if (!after_dollar && !sees("${{")) {
      return false;
    }
    Placeholder placeholder = placeholder_at(text_, at_ + (after_dollar ? 1 : 0));
    placeholder.start = at_;
    placeholder.after_dollar = after_dollar;
    placeholder.context = unsafe_ > 0 ? Context::Unsafe : context;
    at_ = placeholder.end;
    found_.push_back(std::move(placeholder));
    return true;
  }

  /// Takes one thing that means the same bare, in double quotes and in a here-document.
  void expansion_or_letter(Context context) {
    if (take_placeholder(context)) {
      return;
    }
    if (++depth_ > kDeepest) {
      ++unsafe_;
      ++at_;
    } else if (peek() == '\\') {
      at_ += 2;
    } else if (take("$((")) {
      arithmetic('(', ')', 2);
    } else if (take("$[")) {
      arithmetic('[', ']', 1);
    } else if (take("$(")) {
      commands(')');
    } else if (take("`")) {
      commands('`');
    } else if (take("${")) {
      parameter(context);
    } else {
      ++at_;
    }
    --depth_;
  }

  /// Takes one thing of an unquoted word.
  void word_part() {
    if (take("$'")) {
      while (!done() && !take("'")) {
        if (!take_placeholder(Context::DollarQuoted)) {
          at_ += peek() == '\\' ? 2 : 1;
        }
      }
    } else if (take("'")) {
      while (!done() && !take("'")) {
        at_ += take_placeholder(Context::SingleQuoted) ? 0 : 1;
      }
    } else if (take("\"")) {
      while (!done() && !take("\"")) {
        expansion_or_letter(Context::DoubleQuoted);
      }
    } else {
      expansion_or_letter(Context::Bare);
    }
  }

  void arithmetic(char open, char close, int depth) {
    ++unsafe_;
    while (!done() && depth > 0) {
      depth += static_cast<int>(peek() == open) - static_cast<int>(peek() == close);
      expansion_or_letter(Context::Bare);
    }
    --unsafe_;
  }

  /// The inside of `${...}`, where subscripts and offsets are arithmetic.
  void parameter(Context outside) {
    at_ += peek() == '#' || peek() == '!' ? 1 : 0;
    const size_t name = at_;
    while (is_identifier_letter(peek()) || (at_ == name && (peek() == '@' || peek() == '*'))) {
      ++at_;
    }
    if (take("[")) {
      arithmetic('[', ']', 1);
    }
    const bool offset = sees(":") && !sees(":-") && !sees(":=") && !sees(":+") && !sees(":?");
    const int unsafe = offset || at_ == name ? 1 : 0;
    unsafe_ += unsafe;
    while (!done() && !take("}")) {
      if (outside != Context::Bare && peek() == '\'') {
        ++at_;
      } else {
        word_part();
      }
    }
    unsafe_ -= unsafe;
  }

  void announce_document() {
    const bool strips_tabs = take("-");
    while (peek() == ' ' || peek() == '\t') {
      ++at_;
    }
    const size_t start = at_;
    ++unsafe_;
    while (!done() && !ends_word(peek())) {
      word_part();
    }
    --unsafe_;
    std::string delimiter(text_.substr(std::min(start, text_.size()), at_ - start));
    const size_t quotes = std::erase_if(delimiter, [](char c) { return c == '\'' || c == '"' || c == '\\'; });
    documents_.push_back({std::move(delimiter), quotes > 0, strips_tabs});
  }

  void read_document(const Document& document) {
    while (!done()) {
      const size_t line_end = std::min(text_.find('\n', at_), text_.size());
      std::string_view line = text_.substr(at_, line_end - at_);
      if (document.strips_tabs) {
        line.remove_prefix(std::min(line.find_first_not_of('\t'), line.size()));
      }
      if (line == document.delimiter) {
        at_ = line_end + 1;
        return;
      }
      while (!done() && !take("\n")) {
        if (!document.literal) {
          expansion_or_letter(Context::Document);
        } else if (take_placeholder(Context::LiteralDocument)) {
          found_.back().delimiter = document.delimiter;
          found_.back().strips_tabs = document.strips_tabs;
        } else {
          ++at_;
        }
      }
    }
  }

  /// Takes a word, and returns its text.
  std::string_view word(char close) {
    const size_t start = at_;
    while (is_identifier_letter(peek())) {
      ++at_;
    }
    const size_t subscript_end = at_ > start && peek() == '[' ? text_.find(']', at_) : std::string_view::npos;
    if (subscript_end != std::string_view::npos && text_.substr(subscript_end).starts_with("]=")) {
      ++at_;
      arithmetic('[', ']', 1);
    }
    while (!done() && !ends_word(peek()) && (close != '`' || peek() != close)) {
      word_part();
    }
    return text_.substr(start, at_ - start);
  }

  /// The state of one list of commands.
  struct Commands {
    int parentheses = 0;
    int cases = 0;
    bool at_command = true;
    bool in_test = false;
    bool evaluates = false;  ///< The current command is `let`, `declare -i` or a numeric `[[`.
    bool declares = false;
    size_t first_in_command = 0;  ///< An index into `found_`.
    bool redirects = false;       ///< The next word is a redirection's.
    std::vector<ScriptWord> call;
  };

  void take_word(Commands& state, char close) {
    while (take("\\\n")) {
    }
    const size_t start = at_;
    const std::string_view text = word(close);
    if (text.empty()) {
      return;
    }
    note_word(state, text);
    const bool is_descriptor =
        (peek() == '<' || peek() == '>') && text.find_first_not_of("0123456789") == std::string_view::npos;
    if (!std::exchange(state.redirects, false) && !is_descriptor && depth_ == 0 && !state.in_test &&
        state.cases <= 0) {
      state.call.push_back({start, start + text.size()});
    }
  }

  void end_command(Commands& state) {
    if (!state.call.empty() && !state.evaluates) {
      calls_.push_back(state.call);
    }
    state.call.clear();
    state.redirects = false;
    for (size_t i = state.first_in_command; state.evaluates && i < found_.size(); ++i) {
      found_[i].numeric_only = true;
    }
    state.first_in_command = found_.size();
    state.evaluates = false;
    state.declares = false;
    state.at_command = !state.in_test;
  }

  static void note_word(Commands& state, std::string_view text) {
    const auto is_one_of = [text](std::initializer_list<std::string_view> words) {
      return std::ranges::find(words, text) != words.end();
    };
    if (state.at_command) {
      state.cases += static_cast<int>(text == "case") - static_cast<int>(text == "esac");
      state.in_test = state.in_test || text == "[[";
      state.evaluates = text == "let";
      state.declares = is_one_of({"declare", "local", "typeset"});
      state.at_command = is_one_of({"if", "then", "else", "elif", "while", "until", "do", "!", "{", "time"});
    }
    if ((state.in_test && is_one_of({"-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"})) ||
        (state.declares && text.starts_with('-') && contains(text, "i"))) {
      state.evaluates = true;
    }
    state.in_test = state.in_test && text != "]]";
  }

  void commands(char close) {
    Commands state{.first_in_command = found_.size()};
    while (!done()) {
      const char letter = peek();
      if (letter == close && (close == '`' || (state.parentheses == 0 && state.cases <= 0))) {
        ++at_;
        break;
      }
      if (letter == '#') {
        at_ = std::min(text_.find('\n', at_), text_.size());
      } else if (!ends_word(letter)) {
        take_word(state, close);
      } else if (take("((")) {
        arithmetic('(', ')', 2);
      } else if (!sees("<<<") && take("<<")) {
        announce_document();
      } else if (take("<<<") || take(">&") || take("<&") || take("&>") || take(">|") || take("<") ||
                 take(">")) {
        state.redirects = true;
      } else {
        separator(state, letter);
      }
    }
    end_command(state);
  }

  void separator(Commands& state, char letter) {
    ++at_;
    if (letter == ' ' || letter == '\t') {
      return;
    }
    state.parentheses =
        std::max(0, state.parentheses + static_cast<int>(letter == '(') - static_cast<int>(letter == ')'));
    end_command(state);
    if (letter == '\n') {
      for (const Document& document : std::exchange(documents_, {})) {
        read_document(document);
      }
      state.first_in_command = found_.size();
    }
  }

  std::string_view text_;
  size_t at_ = 0;
  int depth_ = 0;
  int unsafe_ = 0;
  std::vector<Document> documents_;
  std::vector<Placeholder> found_;
  std::vector<std::vector<ScriptWord>> calls_;
};

}  // namespace

std::string_view param_of_switch(std::string_view placeholder) {
  return placeholder.starts_with('-') ? placeholder.substr(placeholder.starts_with("--") ? 2 : 1) : "";
}

std::vector<Placeholder> find_placeholders(std::string_view text) {
  std::vector<Placeholder> found;
  for (size_t at = text.find("${{"); at != std::string_view::npos; at = text.find("${{", found.back().end)) {
    found.push_back(placeholder_at(text, at));
  }
  return found;
}

std::vector<Placeholder> find_script_placeholders(std::string_view script) {
  return Scanner(script).placeholders();
}

std::vector<std::vector<ScriptWord>> find_script_calls(std::string_view script) {
  return Scanner(script).calls();
}

bool is_in_range(const Placeholder& placeholder, std::string_view script) {
  const std::string_view before = script.substr(0, placeholder.start);
  const std::string_view after = script.substr(placeholder.end);
  return placeholder.context == Placeholder::Context::Bare && !placeholder.after_dollar &&
         ((before.ends_with('{') && after.starts_with("..")) ||
          (before.ends_with("..") && (after.starts_with('}') || after.starts_with(".."))));
}

}  // namespace mlbuild
