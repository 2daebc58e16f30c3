#include "import/script.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/shell_script.h"

namespace mlbuild::import {
namespace {

constexpr std::string_view kBraces = "${{";

std::string placeholder(std::string_view name) {
  return fmt::format("{}{}}}}}", kBraces, name);
}

std::string param_placeholder(DraftTarget& target, const std::string& name, const Value& value) {
  return placeholder("params." + target.params.add(name, value));
}

/// Whether it is one program with its arguments, which no shell option affects and which changes no shell.
bool is_simple(const std::string& code) {
  const std::string_view program = trim(code).substr(0, trim(code).find(' '));
  return code.find_first_of(";&|$`(#\\\n") == std::string::npos &&
         !contains(Strings{"cd", "export", "source", ".", "set", "exit", "exec", "eval", "!"}, program);
}

/// What a value that was pasted outside quotes stood for: the shell cut it into words.
Value as_bare(const Value& value, const std::string& name, const Location& location, DraftTarget& target,
              Draft& draft) {
  if (value.type != Value::Type::String) {
    return value;
  }
  if (value.text.find_first_of("\"'\\;&|$`<>()*?~\n") != std::string::npos) {
    draft.block(target, {location,
                         fmt::format("the value of {} has shell syntax in it, and is now passed as one word "
                                     "of plain text; if the shell should read it, write it into the command",
                                     quote(name))});
    return value;
  }
  const std::string spaced = replace_all(value.text, "\t", " ");
  const std::vector<std::string_view> words = split(spaced, ' ');
  return words.size() == 1 ? Value::of_string(std::string(words[0]))
                           : list_of_strings({words.begin(), words.end()});
}

}  // namespace

void Script::add_code(std::string_view code) {
  if (pieces_.empty() || pieces_.back().kind != Piece::Kind::Code) {
    pieces_.emplace_back();
  }
  pieces_.back().text += code;
}

void Script::add_placeholder(const std::string& name) {
  pieces_.push_back({Piece::Kind::Placeholder, placeholder(name), {}, {}});
}

void Script::add_value(const std::string& name, const Value& value, const Location& location,
                       const std::string& file) {
  pieces_.push_back({Piece::Kind::Value, name, value, location, file});
}

void Script::add_command(const Script& command, const std::string& folder) {
  const bool simple = std::ranges::all_of(command.pieces_, [](const Piece& piece) {
    return piece.kind != Piece::Kind::Code || is_simple(piece.text);
  });
  const std::string enter = folder.empty() ? "" : "cd " + path_word(folder);
  if (!simple) {
    add_code("(\n" + (folder.empty() ? "" : enter + "\n") + "set +euo pipefail\n");
  } else if (!folder.empty()) {
    add_code("(" + enter + " && ");
  }
  pieces_.insert(pieces_.end(), command.pieces_.begin(), command.pieces_.end());
  origins_.insert(origins_.end(), command.origins_.begin(), command.origins_.end());
  add_code(!simple ? "\n)\n" : folder.empty() ? "\n" : ")\n");
}

void Script::add_move(const std::string& path, const std::string& output) {
  add_code("mv -T " + path_word(path) + " ");
  add_placeholder("outputs." + output);
  add_code("\n");
}

std::string Script::pasted() const {
  std::string text;
  for (const Piece& piece : pieces_) {
    text += piece.kind == Piece::Kind::Code ? piece.text : join(piece.value.words(), " ");
  }
  return text;
}

std::vector<Script::Piece> Script::separated() const {
  std::vector<Piece> pieces;
  for (Piece piece : pieces_) {
    size_t at = 0;
    while (piece.kind == Piece::Kind::Code && (at = piece.text.find(kBraces)) != std::string::npos) {
      pieces.push_back({Piece::Kind::Code, piece.text.substr(0, at), {}, {}});
      pieces.push_back({Piece::Kind::Braces, "braces", Value::of_string(std::string(kBraces)), {}});
      piece.text.erase(0, at + kBraces.size());
    }
    pieces.push_back(std::move(piece));
  }
  return pieces;
}

std::string Script::origin_checks(const DraftTarget& target, std::set<std::string> live) const {
  std::string lines;
  for (const auto& [file, key, words] : origins_) {
    const auto taken = target.file_params.find(key);
    const std::string message = fmt::format(
        "{} in {} has changed since the import; update its copy in BUILD.toml, and this line", key, file);
    const std::string expected = join(words, ",") + ",";
    if (taken != target.file_params.end() && taken->second == file && live.insert(key).second) {
      lines += fmt::format("[ \"$(printf %s, {})\" = {} ] || {{ echo {} >&2; exit 1; }}\n",
                           placeholder("params." + key), replace_all(shell_word(expected), kBraces, "$''{{"),
                           shell_word(printable(message)));
    }
  }
  return lines;
}

std::string Script::command_for(DraftTarget& target, Draft& draft) const {
  const std::vector<Piece> pieces = separated();
  std::string outline;
  for (size_t i = 0; i < pieces.size(); ++i) {
    outline += pieces[i].kind == Piece::Kind::Code ? pieces[i].text : placeholder(std::to_string(i));
  }
  std::map<std::string_view, Placeholder::Context> contexts;
  for (const Placeholder& found : find_script_placeholders(outline)) {
    contexts[found.name] = found.context;
  }

  std::string text;
  std::set<std::string> live;
  Strings copied;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Piece& piece = pieces[i];
    const auto context = contexts.find(std::to_string(i));
    const auto stands = [&](Placeholder::Context where) {
      return context != contexts.end() && context->second == where;
    };
    if (piece.kind == Piece::Kind::Code || piece.kind == Piece::Kind::Placeholder) {
      text += piece.text;
    } else if ((piece.kind == Piece::Kind::Braces && context == contexts.end()) ||
               (stands(Placeholder::Context::Unsafe) && piece.value.is_number())) {
      // In a comment or after a backslash, braces are text already. Arithmetic takes no placeholder.
      text += piece.value.text;
      copied.push_back(piece.text);
      if (!piece.file.empty()) {
        draft.note(piece.location,
                   fmt::format("the value of {} is written into the command, as it stands in arithmetic",
                               quote(piece.text)));
      }
    } else {
      const bool is_bare = piece.kind == Piece::Kind::Value && stands(Placeholder::Context::Bare);
      const Value value =
          is_bare ? as_bare(piece.value, piece.text, piece.location, target, draft) : piece.value;
      const auto file = target.file_params.find(piece.text);
      if (file != target.file_params.end() && file->second == piece.file &&
          value.json() == piece.value.json()) {
        text += placeholder("params." + piece.text);
        live.insert(piece.text);
      } else {
        text += param_placeholder(target, piece.text, value);
        copied.push_back(piece.text);
      }
    }
  }
  std::erase_if(live, [&](const std::string& key) { return contains(copied, key); });
  return origin_checks(target, std::move(live)) + std::string(trim(text));
}

std::string Script::variable_for(DraftTarget& target) const {
  std::string text;
  for (const Piece& piece : separated()) {
    if (piece.kind == Piece::Kind::Code || piece.kind == Piece::Kind::Placeholder) {
      text += piece.text;
    } else {
      text += param_placeholder(target, piece.text, piece.value);
    }
  }
  return text;
}

std::string path_word(const std::string& path) {
  return shell_word(path.starts_with('-') ? "./" + path : path);
}

}  // namespace mlbuild::import
