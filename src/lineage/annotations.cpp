#include "lineage/annotations.h"

#include <fmt/format.h>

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

std::string merged_note(const std::string& present, const Annotation& change) {
  const auto lines = [](const std::string& text) { return text.empty() ? "\n" : "\n" + text + "\n"; };
  std::string merged = lines(present);
  if (const size_t at = change.replaced.empty() ? std::string::npos : merged.find(lines(change.replaced));
      at != std::string::npos) {
    merged.replace(at, lines(change.replaced).size(), lines(change.text));
  } else if (!contains(merged, lines(change.text))) {
    merged += change.text + "\n";
  }
  return merged.size() < 2 ? "" : merged.substr(1, merged.size() - 2);
}

}  // namespace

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
