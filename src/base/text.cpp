#include "base/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace mlbuild {
namespace {

/// The length of the UTF-8 sequence that starts `text`, or 0 if it is malformed.
size_t sequence_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) {
    return 1;
  }
  if (lead < 0xC2 || lead > 0xF4) {
    return 0;
  }
  const size_t length = 2 + static_cast<size_t>(lead >= 0xE0) + static_cast<size_t>(lead >= 0xF0);
  if (text.size() < length) {
    return 0;
  }
  // After these leads, the other second bytes spell an overlong form, a surrogate or a code past U+10FFFF.
  const auto second = static_cast<unsigned char>(text[1]);
  if ((lead == 0xE0 && second < 0xA0) || (lead == 0xED && second > 0x9F) || (lead == 0xF0 && second < 0x90) ||
      (lead == 0xF4 && second > 0x8F)) {
    return 0;
  }
  const auto continues = [](char byte) { return (byte & 0xC0) == 0x80; };
  return std::ranges::all_of(text.substr(1, length - 1), continues) ? length : 0;
}

/// Insertions, deletions, substitutions and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const size_t substitution = cost[i - 1][j - 1] + static_cast<size_t>(a[i - 1] != b[j - 1]);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, substitution});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) {
      pieces.push_back(text.substr(start, end - start));
    }
    start = end + 1;
  }
  return pieces;
}

std::string join(const Strings& pieces, std::string_view separator) {
  return fmt::to_string(fmt::join(pieces, separator));
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) {
    return {};
  }
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') {
      letter += 'a' - 'A';
    }
  }
  return lower;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return replaced.append(text);
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool contains(const Strings& list, std::string_view item) {
  return std::ranges::find(list, item) != list.end();
}

std::vector<char*> pointers_to(const Strings& list) {
  auto pointers = transformed(list, [](const std::string& item) { return const_cast<char*>(item.c_str()); });
  pointers.push_back(nullptr);
  return pointers;
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = sequence_length(text);
    const auto byte = static_cast<unsigned char>(text[0]);
    if (byte == '\n') {
      shown += "\\n";
    } else if (length == 0 || byte < 0x20 || byte == 0x7F) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') {
      quoted += {'\\', letter};
    } else if (letter == '\n') {
      quoted += "\\n";
    } else if (static_cast<unsigned char>(letter) < 0x20) {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(letter));
    } else {
      quoted += letter;
    }
  }
  return quoted + '"';
}

std::string replace_json_words(std::string_view json,
                               const std::function<std::string(const std::string&)>& replace) {
  std::string replaced;
  for (bool in_string = false; !json.empty();) {
    const std::string_view word = json.substr(0, in_string ? 0 : json.find_first_of("\",:[]{} \t\r\n"));
    const std::string_view piece = word.empty() ? json.substr(0, json[0] == '\\' ? 2 : 1) : word;
    replaced += word.empty() ? piece : replace(std::string(word));
    in_string = in_string != (piece == "\"");
    json.remove_prefix(piece.size());
  }
  return replaced;
}

std::string shell_word(std::string_view text) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || (letter != 0 && contains("_-./:=,+@%", std::string(1, letter)));
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) {
    return std::string(text);
  }
  return "'" + replace_all(text, "'", "'\\''") + "'";
}

std::string natural_order(std::string_view path) {
  constexpr size_t kWidth = 20;
  std::string padded;
  while (!path.empty()) {
    const size_t digits = std::min(path.find_first_not_of("0123456789"), path.size());
    padded.append(digits == 0 ? 0 : kWidth - std::min(digits, kWidth), '0');
    padded += path.substr(0, std::max<size_t>(digits, 1));
    path.remove_prefix(std::max<size_t>(digits, 1));
  }
  return padded;
}

std::string float_text(double value) {
  if (std::isnan(value)) {
    return "nan";
  }
  // fmt switches to an exponent below 1e-4 and from 1e16, as Python does.
  std::string text = fmt::format("{}", value);
  if (text.find_first_of(".en") == std::string::npos) {
    text += ".0";
  }
  return text;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string spelling_hint(std::string_view word, const Strings& candidates) {
  constexpr size_t kLongestWord = 200;
  if (word.size() > kLongestWord) {
    return {};
  }
  size_t nearest = std::clamp<size_t>(word.size() / 3, 1, 3) + 1;
  std::string hint;
  for (const std::string& candidate : candidates) {
    if (candidate.size() >= word.size() + nearest) {
      continue;
    }
    const size_t distance = edit_distance(lowercase(word), lowercase(candidate));
    if (distance < nearest) {
      nearest = distance;
      hint = fmt::format("did you mean {}?", quote(candidate));
    }
  }
  return hint;
}

std::string choice_hint(std::string_view word, const Strings& candidates) {
  constexpr size_t kMostListed = 24;
  std::string hint = spelling_hint(word, candidates);
  if (hint.empty() && !candidates.empty() && candidates.size() <= kMostListed) {
    hint = "the choices are: " + join(candidates, ", ");
  }
  return hint;
}

}  // namespace mlbuild
