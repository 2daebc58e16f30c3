#include "workspace/frozen_reads.h"

#include "base/text.h"

namespace mlbuild {

void FrozenReads::add(std::vector<Answer> answers) {
  const std::lock_guard lock(mutex_);
  for (Answer& answer : answers) {
    Answer& place = answers_[{answer.kind, answer.subject}];
    place = std::move(answer);
  }
}

std::vector<FrozenReads::Answer> FrozenReads::answers() const {
  const std::lock_guard lock(mutex_);
  return transformed(answers_, [](const auto& entry) { return entry.second; });
}

const std::string* FrozenReads::find(Kind kind, const std::string& subject) const {
  const std::lock_guard lock(mutex_);
  const auto found = answers_.find({kind, subject});
  return found == answers_.end() || found->second.withheld ? nullptr : &found->second.bytes;
}

const std::string& FrozenReads::put(Kind kind, const std::string& subject, std::string bytes) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = answers_.try_emplace({kind, subject});
  Answer& answer = entry->second;
  if (answer.withheld && answer.withheld != Digest::of(bytes)) {
    throw failure(printable(subject) + " has changed since the build began",
                  "no copy was saved, as it is ignored by git or holds a credential; build again");
  }
  if (is_new || answer.withheld) {
    answer = {kind, subject, std::move(bytes), {}};
  }
  return answer.bytes;
}

}  // namespace mlbuild
