#include "cache/code_outline.h"

#include <algorithm>

#include "base/units.h"

namespace mlbuild {
namespace {

class Comparer {
 public:
  explicit Comparer(const CodeUse& use) : use_(use) {}

  CodeChanges changes;

  /// Two units with equal bodies have the same functions, in the same order.
  void compare(const CodeUnit& before, const CodeUnit& now, bool all_counts) {
    all_counts = all_counts || use_.whole.contains(before.line);
    if (!all_counts && !counts(before)) {
      if (!is_same(before, now)) {
        changes.unused.push_back(before.name);
      }
    } else if (before.body != now.body || before.inner.size() != now.inner.size()) {
      explain(before, now, all_counts);
    } else {
      for (size_t i = 0; i < before.inner.size(); ++i) {
        compare(before.inner[i], now.inner[i], all_counts);
      }
    }
  }

 private:
  bool counts(const CodeUnit& unit) const {
    return unit.line == 0 || use_.started.contains(unit.line) || use_.whole.contains(unit.line) ||
           std::ranges::any_of(unit.inner,
                               [&](const CodeUnit& inner) { return inner.line != 0 && counts(inner); });
  }

  static bool is_same(const CodeUnit& before, const CodeUnit& now) {
    return before.body == now.body && std::ranges::equal(before.inner, now.inner, is_same);
  }

  /// It counts as changed whatever is found here, so pairing functions by name risks only a poor reason.
  void explain(const CodeUnit& before, const CodeUnit& now, bool all_counts) {
    Strings causes;
    std::vector<const CodeUnit*> unpaired;
    std::ranges::transform(now.inner, std::back_inserter(unpaired),
                           [](const CodeUnit& unit) { return &unit; });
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
      compare(old, **found, all_counts);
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

  const CodeUse& use_;
};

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

CodeChanges compare_code(const CodeUnit& before, const CodeUnit& now, const CodeUse& use) {
  Comparer comparer(use);
  comparer.compare(before, now, false);
  return std::move(comparer.changes);
}

}  // namespace mlbuild
