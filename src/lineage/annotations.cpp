#include "lineage/annotations.h"

#include <fmt/format.h>

#include <sstream>

#include "base/text.h"
#include "graph/label.h"

namespace mlbuild {
namespace {

void write_note(sqlite::Database& database, const std::string& run, const std::string& text) {
  if (text.empty()) {
    database.run("DELETE FROM note WHERE run = ?", {run});
  } else {
    database.run("REPLACE INTO note (run, text) VALUES (?, ?)", {run, text});
  }
}

Strings lines_of(const std::string& note) {
  Strings lines;
  std::istringstream text(note);
  for (std::string line; std::getline(text, line);) {
    lines.push_back(line);
  }
  return lines;
}

std::string merged_note(const std::string& present, const Annotation& change) {
  Strings lines = lines_of(present);
  const auto old = std::ranges::search(lines, change.replaced, {},
                                       [](const std::string& line) { return Digest::of(line); });
  const Strings added = lines_of(change.text);
  if (!old.empty()) {
    lines.insert(lines.erase(old.begin(), old.end()), added.begin(), added.end());
  } else if (std::ranges::search(lines, added).empty()) {
    lines.insert(lines.end(), added.begin(), added.end());
  }
  return join(lines, "\n");
}

}  // namespace

std::vector<Digest> digests_of_lines(const std::string& note) {
  return transformed(lines_of(note), [](const std::string& line) { return Digest::of(line); });
}

void check_tag_name(const std::string& name) {
  constexpr size_t kLongest = 100;
  constexpr size_t kShortestId = 12;
  if (!is_name(replace_all(name, ".", "_")) || name.size() > kLongest || contains(".-", name.substr(0, 1))) {
    throw usage_error(
        quote(name) + " cannot be a tag",
        fmt::format("use up to {} letters, digits, _, - and ., and start with neither of the last two",
                    kLongest));
  }
  if (name.find_first_not_of(name.size() < kShortestId ? "0123456789" : "0123456789abcdef") ==
      std::string::npos) {
    throw usage_error(quote(name) + " cannot be a tag, as it could be a run's number or id",
                      "the run comes first, as in `mlbuild tag 12 best`");
  }
}

void write_own_annotation(sqlite::Database& database, const Annotation& annotation) {
  if (annotation.kind == Annotation::Kind::Tag) {
    database.run("REPLACE INTO tag (name, run) VALUES (?, ?)", {annotation.text, annotation.run});
  } else if (annotation.kind == Annotation::Kind::Untag) {
    database.run("DELETE FROM tag WHERE name = ?", {annotation.text});
  } else {
    write_note(database, annotation.run, annotation.text);
  }
}

bool write_teammates_annotation(sqlite::Database& database, const Annotation& annotation) {
  const auto& [kind, run, text, replaced, user] = annotation;
  if (kind == Annotation::Kind::Tag) {
    const auto own =
        database.value<std::string>("SELECT run FROM tag WHERE name = ? AND teammate IS NULL", {text});
    if (own) {
      return *own == run;
    }
    database.run("REPLACE INTO tag VALUES (?, ?, ?)", {text, run, user});
  } else if (kind == Annotation::Kind::Untag) {
    database.run("DELETE FROM tag WHERE name = ? AND run = ? AND teammate IS NOT NULL", {text, run});
  } else {
    const auto present = database.value<std::string>("SELECT text FROM note WHERE run = ?", {run});
    write_note(database, run, merged_note(present.value_or(""), annotation));
  }
  return true;
}

}  // namespace mlbuild
