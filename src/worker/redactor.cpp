#include "worker/redactor.h"

#include <algorithm>
#include <utility>

namespace mlbuild {

Redactor::Redactor(const Strings& names, const Variables& variables) {
  constexpr size_t kShortestPart = 8;
  for (const std::string& name : names) {
    const std::string value = variables.find(name).value_or("");
    // Programs also print a secret trimmed, as a JSON string, or one line of it at a time.
    const std::string json = quote(value);
    secrets_.insert(secrets_.end(), {value, std::string(trim(value)), json.substr(1, json.size() - 2)});
    for (const std::string_view line : split(value, '\n')) {
      if (trim(line).size() >= kShortestPart) {
        secrets_.emplace_back(trim(line));
      }
    }
  }
  std::erase(secrets_, "");
  sort_unique(secrets_);
  std::ranges::stable_sort(secrets_, std::greater(), &std::string::size);
}

std::string Redactor::take(std::string& text, bool is_end) const {
  if (secrets_.empty()) {
    return std::exchange(text, {});
  }
  std::string shown;
  std::string_view rest = text;
  while (!rest.empty()) {
    const auto secret = std::ranges::find_if(secrets_, [&](const std::string& value) {
      return value[0] == rest[0] && (rest.starts_with(value) || (!is_end && value.starts_with(rest)));
    });
    if (secret == secrets_.end()) {
      shown += rest[0];
      rest.remove_prefix(1);
    } else if (secret->size() <= rest.size()) {
      shown += "***";
      rest.remove_prefix(secret->size());
    } else {
      break;
    }
  }
  text.erase(0, text.size() - rest.size());
  return shown;
}

std::string Redactor::feed(std::string_view bytes) {
  return take(held_.append(bytes), false);
}

std::string Redactor::finish() {
  return take(held_, true);
}

std::string Redactor::apply(std::string_view text) const {
  std::string whole(text);
  return take(whole, true);
}

}  // namespace mlbuild
