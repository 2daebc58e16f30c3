#include "executors/slurm/slurm_host_check.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/encoding.h"
#include "base/units.h"
#include "executors/remote/remote_server.h"
#include "os/process/interrupt.h"
#include "os/process/program.h"

namespace mlbuild {

using State = QueueState::State;

SlurmHostCheck::SlurmHostCheck(const ClusterContext& site, std::string folder, SlurmQueue& queue,
                               const Lazy<SlurmPartition>& partition, const KnownHostInputs& known)
    : site_(site),
      queue_(queue),
      partition_(partition),
      known_(known),
      name_("check-" + random_name()),
      folder_(JobFolder(prepare_remote_folder(std::exchange(folder, {})), name_).path) {
  make_folders(folder_.path());
  for (const char* file : {"/questions", "/answers", "/said"}) {
    write_file(folder_.path() + file, "");
  }
}

SlurmHostCheck::~SlurmHostCheck() {
  try {
    if (submitted_at_ > 0) {
      queue_.cancel(name_);
    }
  } catch (const Error& error) {
    site_.notice(error.what());
  }
}

size_t SlurmHostCheck::ask(const std::string& set) {
  const size_t place = std::ranges::find(asked_, Digest::of(set)) - asked_.begin();
  if (place == asked_.size()) {
    asked_.push_back(Digest::of(set));
    write_all(open_file(folder_.path() + "/questions", O_WRONLY | O_APPEND),
              framed(encode(RemoteRequest{RemoteRequest::Verb::CheckHost, "", set})),
              "a question for a node");
  }
  return place;
}

Strings SlurmHostCheck::answers() const {
  return whole_frames(read_file(folder_.path() + "/answers"));
}

/// A partition may refuse a job that has no GPU, and does not say so beforehand.
void SlurmHostCheck::submit() {
  constexpr int64_t kMinutes = 10;
  const int64_t limit = partition_->minutes;
  SlurmRequest request{.minutes = limit > 0 ? std::min(limit, kMinutes) : kMinutes};
  for (; submitted_at_ == 0; request.gpus = std::max(1, 2 * request.gpus)) {
    try {
      queue_.submit(name_, request.flags(site_.settings), "check");
      submitted_at_ = steady_seconds();
    } catch (const Error& error) {
      const std::string said = lowercase(error.what());
      if (request.gpus >= partition_->most_gpus || (!contains(said, "gres") && !contains(said, "gpu"))) {
        throw;
      }
    }
  }
}

void SlurmHostCheck::require_in_time(const QueueState& queue_state) {
  const std::string what = "the job that checks what the nodes of " + site_.settings.name + " have installed";
  if (queue_state.lacks_gpus) {
    throw failure(fmt::format("{} would never start: {}", what, queue_state.reason),
                  "set the executor's `min_gpus` to what its partition demands");
  }
  if (queue_state.state != State::Running &&
      steady_seconds() > submitted_at_ + site_.settings.check_timeout) {
    throw failure(fmt::format("{} has not started in {}. {}", what,
                              duration_text(site_.settings.check_timeout), queue_state.reason),
                  "raise the executor's `check_timeout`; steps in an image need no such job");
  }
  if (!queue_state.reason.empty() && std::exchange(told_, queue_state.reason) != queue_state.reason) {
    site_.notice("to see what the nodes have installed, " + queue_state.reason);
  }
}

std::optional<Strings> SlurmHostCheck::host_differences(const std::string& set) {
  if (trouble_) {
    throw Error(*trouble_);
  }
  const size_t place = ask(set);
  try {
    if (submitted_at_ == 0) {
      // It may be gone by the time that the build comes to these.
      for (const std::string& other : known_.all()) {
        ask(other);
      }
      submit();
    }
    for (; answers().size() <= place; interruptible_sleep(0.05)) {
      const QueueState queue_state = queue_.queue_state(name_);
      if (queue_state.state != State::Gone) {
        require_in_time(queue_state);
      } else if (const size_t count = answers().size(); count == 0) {
        const std::string said = last_lines(trim(read_file(folder_.path() + "/said")));
        throw failure(
            fmt::format("the job that checks a node of {} gave no answer: {}{}{}", site_.settings.name,
                        queue_state.reason, said.empty() ? "" : "\n        ", said),
            "the nodes must see this workspace, and mlbuild, at the same paths");
      } else if (count <= place) {
        return std::nullopt;
      }
    }
  } catch (const Error& error) {
    trouble_ = error;
    throw;
  }
  const RemoteAnswer answer =
      decode<RemoteAnswer>(answers()[place]).value_or(RemoteAnswer{"", "it is damaged"});
  if (!answer.error.empty()) {
    throw failure("a node's answer is of no use: " + answer.error);
  }
  Strings differences = decode<Strings>(answer.bytes).value();
  return differences;
}

}  // namespace mlbuild
