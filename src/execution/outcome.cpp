#include "execution/outcome.h"

namespace mlbuild {

void Outcome::await_disk() {
  if (syncing.valid()) {
    std::exchange(syncing, {}).get();
  }
}

void Outcome::conclude() {
  await_disk();
  if (release) {
    release();
  }
}

void Outcome::fail(const Error& cause) {
  status = cause.kind() == Error::Kind::Interrupted ? RunStatus::Cancelled : RunStatus::Failed;
  error = cause.what();
  outputs.clear();
  if (!cause.hint().empty()) {
    hints.push_back(cause.hint());
  }
}

bool Outcome::is_reusable(const Job& job) const {
  return succeeded() && job.action.cache && job.purpose != Job::Purpose::Repeat && changed_host_file.empty();
}

}  // namespace mlbuild
