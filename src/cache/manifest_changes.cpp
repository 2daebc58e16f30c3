#include "cache/manifest_changes.h"

#include <fmt/format.h>

#include <map>

#include "action/recipe.h"
#include "base/first_few.h"

namespace mlbuild {
namespace {

using Field = Manifest::Field;

constexpr size_t kShortDigest = 8;
constexpr size_t kMostFilesNamed = 10;

bool is_package(const Field& field) {
  return field.kind == "conda" || field.kind == "pip";
}

/// Of `channel::name=version=build` or `name==version`; all of any other pin.
std::string version_in(const std::string& pin) {
  const std::string plain = without_digest(pin);
  const std::vector<std::string_view> parts = split(plain, '=');
  return printable(parts.size() > 1 && !contains(pin, " @ ") ? parts[1] : pin);
}

/// Two long texts without the words that both start and end with, apart from one at each end.
std::pair<std::string, std::string> changed_parts(const std::string& before, const std::string& now) {
  constexpr size_t kLongestWhole = 40;
  constexpr std::string_view kGaps = " \t\n";
  if (std::max(before.size(), now.size()) <= kLongestWhole) {
    return {before, now};
  }
  const auto gap_before = [&](size_t place) {
    return place == 0 ? 0 : before.find_last_of(kGaps, place - 1) + 1;
  };
  const auto gap_after = [&](size_t place) {
    return std::min(before.find_first_of(kGaps, place), before.size());
  };
  const size_t common = std::ranges::mismatch(before, now).in1 - before.begin();
  size_t tail =
      std::mismatch(before.rbegin(), before.rend(), now.rbegin(), now.rend()).first - before.rbegin();
  tail = std::min(tail, std::min(before.size(), now.size()) - common);
  const size_t head = gap_before(std::max<size_t>(gap_before(common), 1) - 1);
  tail = before.size() - gap_after(gap_after(before.size() - tail) + 1);
  const auto cut = [&](const std::string& text) {
    return (head > 0 ? "... " : "") + text.substr(head, text.size() - head - tail) + (tail > 0 ? " ..." : "");
  };
  return {cut(before), cut(now)};
}

class Differ {
 public:
  Differ(const Job& job, Store& store) : job_(job), store_(store) {
    for (size_t i = 0; i < job.action.files.size(); ++i) {
      files_[{job.action.files[i].role, job.action.files[i].name}] = i;
    }
  }

  std::string changed(const Field& field, const std::string& old) const {
    if (is_package(field)) {
      return version_in(old) == version_in(field.value)
                 ? fmt::format("{} -> {}", printable(old), printable(field.value))
                 : fmt::format("{} {} -> {}", printable(field.name), version_in(old),
                               version_in(field.value));
    }
    const Content before = Manifest::content_in(old);
    const Content now = Manifest::content_in(field.value);
    if ((field.kind == "source" || field.kind == "input") && before.kind != Content::Kind::None) {
      return subject(field) + content_change(field, before, now);
    }
    const auto [was, is] = changed_parts(old, field.value);
    return fmt::format("{}: {} -> {}", subject(field), shown(field.kind, was), shown(field.kind, is));
  }

  std::string came_or_went(const Field& field, std::string_view verb) const {
    if (is_package(field)) {
      return fmt::format("{} {} {}", printable(field.name), version_in(field.value), verb);
    }
    const bool has_value = field.kind != "source" && field.kind != "input" && !field.value.empty();
    return fmt::format("{} {}{}", subject(field), verb,
                       has_value ? ": " + shown(field.kind, field.value) : "");
  }

 private:
  std::string subject(const Field& field) const {
    if (field.kind == "command" || field.name.empty()) {
      return field.kind;
    }
    if (field.kind == "input_name" || field.kind == "at") {
      return fmt::format("{} of input {}", field.kind == "at" ? "place" : "file name", field.name);
    }
    std::string text = field.kind + " " + printable(field.name);
    if (const auto file = files_.find({field.kind, field.name});
        field.kind == "input" && file != files_.end()) {
      text += " (" + printable(job_.action.files[file->second].origin_for_display()) + ")";
    }
    return text;
  }

  static std::string shown(const std::string& kind, const std::string& value) {
    if (kind == "pass_env" && value != "unset") {
      return "value " + value.substr(0, kShortDigest);
    }
    return printable(kind == "env" || value.empty() ? quote(value) : value);
  }

  std::string content_change(const Field& field, const Content& before, const Content& now) const {
    if (before.digest == now.digest && now.is_file()) {
      return now.kind == Content::Kind::Executable ? " became executable" : " is no longer executable";
    }
    const Scan& scan = job_.local.at(files_.at({field.kind, field.name})).scan;
    const std::shared_ptr<const Tree> old_tree =
        before.is_folder() && now.is_folder() ? store_.get_tree(before.digest) : nullptr;
    const std::shared_ptr<const Tree> tree = !old_tree || scan.tree ? scan.tree : store_.get_tree(now.digest);
    if (!old_tree || !tree) {
      return fmt::format(" changed: {} -> {}", before.digest.hex().substr(0, kShortDigest),
                         now.digest.hex().substr(0, kShortDigest));
    }
    return ": " + join(shortened(tree_differences(*old_tree, *tree), kMostFilesNamed), ", ");
  }

  const Job& job_;
  Store& store_;
  std::map<std::pair<std::string, std::string>, size_t> files_;  ///< Their indexes, by role and name.
};

}  // namespace

Changes manifest_changes(const Manifest& before, const Job& job, Store& store) {
  std::map<std::pair<std::string, std::string>, Field> left;
  for (Field& field : Masker(job.credentials.masked).manifest(before).parse()) {
    left[{field.kind, field.name}] = field;
  }
  const Differ differ(job, store);
  Changes changes;
  const auto add = [&](const Field& field, Change::Kind kind, std::string text) {
    const auto subject = field.kind == "source" ? Change::Subject::Source : Change::Subject::Action;
    changes.push_back({subject, kind, field.name, std::move(text)});
  };
  for (const Field& field : job.recorded_manifest().parse()) {
    const auto old = left.extract({field.kind, field.name});
    if (!old.empty() && old.mapped().value != field.value) {
      add(field, Change::Kind::Edited, differ.changed(field, old.mapped().value));
    } else if (old.empty() && (field.kind != "input_name" || field.value.empty())) {
      add(field, Change::Kind::Added, differ.came_or_went(field, "added"));
    }
  }
  for (const auto& [name, field] : left) {
    if (field.kind != "input_name" || field.value.empty()) {
      add(field, Change::Kind::Removed, differ.came_or_went(field, "removed"));
    }
  }
  return changes;
}

}  // namespace mlbuild
