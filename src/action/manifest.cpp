#include "action/manifest.h"

#include <algorithm>
#include <array>

namespace mlbuild {
namespace {

constexpr std::array<std::string_view, 5> kKindNames{"none ", "file ", "executable ", "folder ", "link "};

}  // namespace

void Manifest::append_escaped(std::string_view piece, char end) {
  size_t start = 0;
  for (size_t at = 0; at < piece.size(); ++at) {
    const char letter = piece[at];
    if (letter == '\\' || letter == '\t' || letter == '\n' || letter == '\0') {
      const size_t index = std::min<size_t>(std::string_view("\\\t\n").find(letter), 3);
      text_.append(piece.substr(start, at - start)).append({'\\', "\\tn0"[index]});
      start = at + 1;
    }
  }
  text_.append(piece.substr(start)).push_back(end);
}

void Manifest::add(std::string_view kind, std::string_view name, std::string_view value) {
  constexpr size_t kUsualSize = 512;
  if (text_.empty()) {
    text_.reserve(kUsualSize);
  }
  text_.append(kind).push_back('\t');
  append_escaped(name, '\t');
  append_escaped(value, '\n');
}

void Manifest::add(std::string_view kind, std::string_view name, const Content& content) {
  add(kind, name, kKindNames.at(static_cast<size_t>(content.kind)));
  text_.pop_back();
  content.digest.append_hex(text_);
  text_.push_back('\n');
}

std::vector<Manifest::Field> Manifest::parse() const {
  std::vector<Field> parsed;
  std::array<std::string, 3> pieces;
  size_t piece = 0;
  for (size_t at = 0; at < text_.size(); ++at) {
    const char letter = text_[at];
    if (letter == '\n') {
      parsed.push_back({pieces[0], pieces[1], pieces[2]});
      pieces = {};
      piece = 0;
    } else if (letter == '\t' && piece < 2) {
      ++piece;
    } else if (letter == '\\' && at + 1 < text_.size()) {
      const size_t index = std::string_view("tn0").find(text_[++at]);
      pieces.at(piece) += index == std::string_view::npos ? text_[at] : "\t\n"[index];
    } else {
      pieces.at(piece) += letter;
    }
  }
  return parsed;
}

Content Manifest::content_in(std::string_view value) {
  for (size_t kind = 0; kind < kKindNames.size(); ++kind) {
    if (value.starts_with(kKindNames.at(kind))) {
      if (const std::optional<Digest> digest = Digest::parse(value.substr(kKindNames.at(kind).size()))) {
        return {static_cast<Content::Kind>(kind), *digest, 0};
      }
    }
  }
  return {};
}

}  // namespace mlbuild
