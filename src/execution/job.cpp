#include "execution/job.h"

#include "base/encoding.h"

namespace mlbuild {

ActionKey Job::snapshot_key() const {
  return action.readable ? ActionKey{Digest::of(encode(key) + encode(*action.readable))} : key;
}

Manifest Job::recorded_manifest() const {
  return credentials.masked.empty() ? manifest : Masker(credentials.masked).manifest(manifest);
}

Action Job::recorded_action() const {
  return credentials.masked.empty() ? action : Masker(credentials.masked).action(action);
}

Secrets Job::secrets(const Variables& variables) const {
  // A shorter value that only its name makes a credential would match ordinary text.
  constexpr size_t kShortestSought = 6;
  Secrets all;
  for (const std::string& name : action.secrets) {
    all.push_back({name, variables.find(name).value_or(""), {}});
  }
  std::ranges::copy_if(credentials.masked, std::back_inserter(all), [](const Named<std::string>& secret) {
    return secret.value.size() >= kShortestSought;
  });
  return all;
}

}  // namespace mlbuild
