#include "executors/remote/cluster.h"

#include <fmt/format.h>

#include "base/encoding.h"
#include "executors/remote/transfer.h"

namespace mlbuild {

Strings ClusterContext::secrets_of(const Action& action) const {
  Strings secrets;
  for (const std::string& name : action.secrets) {
    if (const std::optional<std::string> value = variables.find(name)) {
      secrets.push_back(name + "=" + *value);
    }
  }
  return secrets;
}

void ServedJob::send(const Submission& submission) {
  send_files(submission.job, store_, server_, name_);
  server_.ask({RemoteRequest::Verb::Submit, name_, encode(submission)});
}

JobState ServedJob::poll(bool reads_log) {
  constexpr uint64_t kPastTheEnd = uint64_t{1} << 62;
  const RemoteRequest request{RemoteRequest::Verb::Poll, name_, encode(reads_log ? log_size_ : kPastTheEnd)};
  JobState state = decode<JobState>(server_.ask(request)).value();
  log_size_ += state.log.size();
  return state;
}

void ServedJob::fetch(const Content& content, bool sync) {
  fetch_content(content, store_, server_, sync);
}

// Files that it sources, such as conda's, are not written for `set -e`, so only its own lines count.
std::string setup_script(const ExecutorSettings& settings) {
  return fmt::format(R"~(mlbuild_depth=${{#BASH_SOURCE[@]}}
trap '((${{#BASH_SOURCE[@]}} != mlbuild_depth)) || {{ echo "setup failed at: $BASH_COMMAND" >&2; exit {}; }}' ERR
{}
trap - ERR)~",
                     kSetupFailed, settings.setup);
}

}  // namespace mlbuild
