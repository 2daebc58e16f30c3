#include "executors/slurm/slurm_check_job.h"

#include <fcntl.h>

#include "base/encoding.h"
#include "executors/remote/remote_server.h"
#include "os/process/program.h"

namespace mlbuild {

SlurmCheckJob::~SlurmCheckJob() {
  try {
    if (is_submitted_) {
      queue_.cancel(name_);
    }
  } catch (const Error& error) {
    site_.notice(error.what());
  }
}

/// A partition may refuse a job that has no GPU, and does not say so beforehand.
void SlurmCheckJob::submit() {
  files_.emplace(JobFolder(prepare_remote_folder(queue_.folder()), name_).path);
  make_folders(files_->path());
  for (const char* file : {"/questions", "/answers", "/said"}) {
    write_file(files_->path() + file, "");
  }
  SlurmRequest request{.minutes = queue_.partition().allowed_minutes(10)};
  for (; !is_submitted_; request.gpus = std::max(1, 2 * request.gpus)) {
    try {
      queue_.submit(name_, request.flags(site_.settings), "check");
      is_submitted_ = true;
    } catch (const GpusRefused&) {
      if (request.gpus >= queue_.partition().most_gpus) {
        throw;
      }
    }
  }
}

void SlurmCheckJob::ask(const Strings& sets) {
  if (!is_submitted_) {
    submit();
  }
  const Descriptor questions = open_file(files_->path() + "/questions", O_WRONLY | O_APPEND);
  for (const std::string& set : sets) {
    write_all(questions, framed(set), "a question for a node");
  }
  asked_before_ = std::exchange(asked_, asked_ + sets.size());
}

CheckJob::Status SlurmCheckJob::poll() {
  Status status{queue_.queue_state(name_)};
  const bool is_gone = status.queue_state.state == QueueState::State::Gone;
  Strings answers = whole_frames(read_file(files_->path() + "/answers"));
  // A build submits no second job, so what this one has left unanswered counts as changed.
  if (is_gone && !answers.empty()) {
    const Strings too_late{"its result came up too late for this build's check of what is installed"};
    answers.resize(asked_, encode(RemoteAnswer{encode(too_late)}));
  }
  if (answers.size() == asked_) {
    status.answers.emplace(answers.begin() + static_cast<ptrdiff_t>(asked_before_), answers.end());
  } else if (is_gone) {
    const std::string said = last_lines(trim(read_file(files_->path() + "/said")));
    status.queue_state.reason += said.empty() ? "" : "\n        " + said;
    status.hint = "the nodes must see this workspace, and mlbuild, at the same paths";
  }
  return status;
}

}  // namespace mlbuild
