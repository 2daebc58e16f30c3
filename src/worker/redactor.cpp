#include "worker/redactor.h"

#include <algorithm>
#include <utility>

namespace mlbuild {

Redactor::Redactor(const Secrets& secrets) {
  for (const Named<std::string>& secret : secrets) {
    std::ranges::move(spellings_of(secret.value), std::back_inserter(secrets_));
  }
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
