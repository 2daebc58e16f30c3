#include "cache/python/code_outline.h"

#include <algorithm>

#include "base/units.h"

namespace mlbuild {
namespace {

bool counts(const CodeUnit& unit, const CodeUse& use) {
  return unit.line == 0 || use.started.contains(unit.line) || use.whole.contains(unit.line) ||
         std::ranges::any_of(unit.inner,
                             [&](const CodeUnit& inner) { return inner.line != 0 && counts(inner, use); });
}

void add_counted(const CodeUnit& unit, const CodeUse& use, bool all_counts, const std::string& place,
                 Strings& places) {
  all_counts = all_counts || use.whole.contains(unit.line);
  if (all_counts || counts(unit, use)) {
    places.push_back(place);
    for (size_t i = 0; i < unit.inner.size(); ++i) {
      add_counted(unit.inner[i], use, all_counts, place + "." + std::to_string(i), places);
    }
  }
}

std::string bodies_at(const CodeUnit& unit, const std::string& place,
                      const std::set<std::string_view>& places) {
  std::string bodies = unit.body;
  for (size_t i = 0; i < unit.inner.size(); ++i) {
    if (const std::string inner = place + "." + std::to_string(i); places.contains(inner)) {
      bodies += bodies_at(unit.inner[i], inner, places);
    }
  }
  return bodies;
}

bool is_same(const CodeUnit& before, const CodeUnit& now) {
  return before.body == now.body && std::ranges::equal(before.inner, now.inner, is_same);
}

/// Two units with equal bodies have the same functions, in the same order. Any others count as changed
/// whatever is found, so pairing their functions by name risks only a poor reason.
void compare(const CodeUnit& before, const CodeUnit& now, const CodeUse& use, bool all_counts,
             CodeChanges& changes) {
  all_counts = all_counts || use.whole.contains(before.line);
  if (!all_counts && !counts(before, use)) {
    if (!is_same(before, now)) {
      changes.unused.push_back(before.name);
    }
    return;
  }
  if (before.body == now.body && before.inner.size() == now.inner.size()) {
    for (size_t i = 0; i < before.inner.size(); ++i) {
      compare(before.inner[i], now.inner[i], use, all_counts, changes);
    }
    return;
  }

  Strings causes;
  std::vector<const CodeUnit*> unpaired = transformed(now.inner, [](const CodeUnit& unit) { return &unit; });
  const size_t first = changes.counted.size();
  for (const CodeUnit& old : before.inner) {
    const auto found = std::ranges::find(unpaired, old.name, &CodeUnit::name);
    if (found == unpaired.end()) {
      causes.push_back(old.name + " was removed");
      continue;
    }
    if ((*found)->header != old.header) {
      causes.push_back("the signature, decorators or docstring of " + old.name + " changed");
    }
    compare(old, **found, use, all_counts, changes);
    unpaired.erase(found);
  }
  for (const CodeUnit* added : unpaired) {
    causes.push_back(added->name + " was added");
  }
  if (!before.name.empty() || causes.empty()) {
    causes = {before.name.empty() ? "code outside its functions changed" : before.name + " changed"};
  }
  changes.counted.insert(changes.counted.begin() + static_cast<ptrdiff_t>(first), causes.begin(),
                         causes.end());
}

}  // namespace

std::optional<CodeUnit> CodeUnit::parse(std::string_view outline) {
  constexpr size_t kColumns = 5;
  CodeUnit top;
  for (const std::string_view line : split(outline, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() != kColumns) {
      return std::nullopt;
    }
    const auto depth = static_cast<int>(parse_number(words[0]).value_or(0));
    CodeUnit* holder = &top;
    for (int level = 0; level < depth && !holder->inner.empty(); ++level) {
      holder = &holder->inner.back();
    }
    holder->inner.push_back({depth == 0 ? "" : printable(words[4]),
                             static_cast<int>(parse_number(words[1]).value_or(0)),
                             std::string(words[2]),
                             std::string(words[3]),
                             {}});
  }
  return top.inner.size() == 1 ? std::optional(std::move(top.inner[0])) : std::nullopt;
}

Strings counted_places(const CodeUnit& module, const CodeUse& use) {
  Strings places;
  add_counted(module, use, false, "", places);
  return places;
}

Digest digest_of_bodies(const CodeUnit& module, const std::set<std::string_view>& places) {
  return Digest::of(bodies_at(module, "", places));
}

CodeChanges compare_code(const CodeUnit& before, const CodeUnit& now, const CodeUse& use) {
  CodeChanges changes;
  compare(before, now, use, false, changes);
  return changes;
}

}  // namespace mlbuild
