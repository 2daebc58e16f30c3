#include "sandbox/supervisor.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <map>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "sandbox/background_jobs.h"
#include "sandbox/step_process.h"
#include "sandbox/tracing/tracer.h"

namespace mlbuild {
namespace {

constexpr int kJobTickMs = 20;

class Supervisor {
 public:
  Supervisor(SandboxSpec& spec, std::vector<Descriptor> files, const Channel& control)
      : spec_(spec), files_(std::move(files)), control_(control) {}

  /// Says whether the supervisor is fit for another step. The first step sets `lasting`.
  bool run(const std::optional<Identity>& identity, LastingNamespaces& lasting) {
    try {
      // The journal is out of reach from inside the step's root.
      if (!spec_.durable_digests.empty()) {
        digests_.emplace(spec_.durable_digests);
      }
      exit_.denied = spec_.isolation == Isolation::Namespaces;
      if (exit_.denied) {
        if (!lasting.host_mounts) {
          lasting = enter_lasting_namespaces(spec_, identity);
        }
        spec_.is_in_network_namespace = lasting.has_network;
        host_.emplace();
        exit_.denied = false;
        if (!enter_lasting_root(spec_, lasting)) {
          exit_.denied = true;
          enter_step_namespaces(spec_);
          exit_.denied = false;
          enter_root(spec_, lasting);
        }
      }
      start_step();
      supervise();
    } catch (const OverlayDenied& error) {
      exit_.error = error.what();
      exit_.overlay_denied = true;
    } catch (const std::exception& error) {
      exit_.error = error.what();
    }
    end_everything();
    // A port that was listened on stays taken for a while, and only a process without threads can leave its
    // root.
    exit_.supervisor_waits = spec_.has_own_network() && exit_.error.empty() && exit_.observed &&
                             !tracer_->saw_listening() && !tracer_->has_thread();
    return control_.send(encode(exit_)) && exit_.supervisor_waits;
  }

 private:
  void start_step() {
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &child_signal, nullptr);
    children_ = Descriptor(signalfd(-1, &child_signal, SFD_CLOEXEC | SFD_NONBLOCK));

    writer_.emplace(spec_, std::move(files_[kTraceFile]), digests_ ? &*digests_ : nullptr,
                    host_ ? *host_ : host_.emplace());
    StepProcess step = start_step_process(
        spec_, {files_[kInputFile].get(), files_[kOutputFile].get(), files_[kErrorFile].get()}, *writer_);
    step_ = group_ = step.id;
    log_inode_ = status_of(files_[kOutputFile]).inode;
    if (step.listener) {
      tracer_.emplace(spec_, std::move(step.listener), *writer_);
    }
    files_.clear();
  }

  void supervise() {
    std::array<pollfd, 3> watched{{{control_.descriptor(), POLLIN, 0},
                                   {children_.get(), POLLIN, 0},
                                   {tracer_ ? tracer_->descriptor() : -1, POLLIN, 0}}};
    bool terminating = false;
    bool has_no_deadline = false;
    // After a request to end, the step's children get their time to save too.
    while (!writer_->refusal() && (step_ != 0 || (has_children_ && (terminating || has_jobs())))) {
      poll(watched.data(), watched.size(), step_ != 0 || terminating ? -1 : kJobTickMs);
      if ((watched[2].revents & POLLIN) != 0) {
        tracer_->answer_one();
      } else if (watched[2].revents != 0) {
        watched[2].fd = -1;
      }
      if (watched[1].revents != 0) {
        signalfd_siginfo ignored{};
        if (read(children_.get(), &ignored, sizeof(ignored)) > 0) {
          reap(WNOHANG);
        }
      }
      if (watched[0].revents != 0) {
        const std::optional<Channel::Message> order = control_.receive();
        if (order && order->bytes == kMeasure) {
          measure();
          continue;
        }
        if (order && order->bytes == kOverdue && has_no_deadline && step_ != 0) {
          name_what_goes_on();
          continue;
        }
        terminating = order && (order->bytes == kTerminate || order->bytes == kCtrlC);
        if (!terminating) {
          break;
        }
        if (order->bytes == kCtrlC) {
          has_no_deadline = pass_on_ctrl_c();
        } else {
          signal_all(SIGTERM);
        }
      }
    }
    if (jobs_) {
      exit_.failed_jobs = jobs_->failed;
      exit_.ended_daemons = has_children_ ? jobs_->daemons : Strings();
    }
    exit_.observed = tracer_ && tracer_->finish();
    exit_.refusal = writer_->refusal();
  }

  void name_what_goes_on() {
    const std::vector<ProcessStatus> processes =
        has_named_jobs_ ? std::vector<ProcessStatus>() : descendants();
    if (!processes.empty()) {
      has_named_jobs_ = true;
      control_.send(encode(SandboxExit{.awaited_jobs = {processes.back().command_line()}}));
    }
  }

  void measure() const {
    ProcessUse use{.cpu_seconds = reaped_cpu_seconds_};
    for (const ProcessStatus& process : unless_failed(descendants).value_or(std::vector<ProcessStatus>())) {
      use.cpu_seconds += process.cpu_seconds;
      use.resident_bytes += process.resident_bytes;
    }
    control_.send(encode(SandboxExit{.use = use}));
  }

  /// Whether the command, which has ended, succeeded and left background jobs to wait for.
  bool has_jobs() {
    if (!jobs_) {
      return false;
    }
    const double now = steady_seconds();
    if (now < next_look_) {
      return true;
    }
    // Most are helpers that end with their parent, or daemons that are about to detach.
    const double waited = now - command_ended_at_;
    next_look_ = now + std::min(waited / 4, 1.0);
    const Strings commands = jobs_->look(now);
    if (jobs_->are_idle(now)) {
      exit_.idle_jobs = commands;
      return false;
    }
    if (!commands.empty() && waited > 1 && !std::exchange(has_named_jobs_, true)) {
      control_.send(encode(SandboxExit{.awaited_jobs = commands}));
    }
    // A job may have forked and ended while /proc was read.
    return !commands.empty() || kill(-group_, 0) == 0;
  }

  void reap(int options) {
    int status = 0;
    rusage usage{};
    pid_t ended = 0;
    for (; (ended = wait4(-1, &status, options, &usage)) > 0; options = WNOHANG) {
      exit_.peak_memory = std::max<uint64_t>(exit_.peak_memory, usage.ru_maxrss * kKiB);
      for (const timeval& time : {usage.ru_utime, usage.ru_stime}) {
        reaped_cpu_seconds_ += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
      }
      if (ended == step_) {
        exit_.wait_status = status;
        step_ = 0;
        command_ended_at_ = steady_seconds();
        if (status == 0 && !spec_.interactive && !spec_.output_tree.empty()) {
          jobs_.emplace(group_, "pipe:[" + std::to_string(log_inode_) + "]",
                        std::bind_front(&SandboxSpec::holds_work, &spec_), command_ended_at_);
        }
      } else if (jobs_) {
        jobs_->note_exit(ended, status, steady_seconds() - command_ended_at_);
      }
    }
    has_children_ = ended == 0 || errno != ECHILD;
  }

  void signal_all(int number) const {
    if (spec_.isolation == Isolation::Namespaces) {
      // The first process of a PID namespace reaches just the others in it.
      if (getpid() == 1) {
        kill(-1, number);
      }
      return;
    }
    for (const ProcessStatus& process : descendants()) {
      kill(process.id, number);
    }
  }

  /// If a program handles only SIGINT, as Python does, all get that, as from a terminal. But a program that
  /// has its own handler for SIGTERM gets that one, and so do its children. Says whether any got SIGINT.
  bool pass_on_ctrl_c() const {
    const std::vector<ProcessStatus> processes = descendants();
    std::map<pid_t, int> chosen;
    bool is_awaited = false;
    for (const ProcessStatus& process : processes) {
      if (chosen.contains(process.parent)) {
        chosen[process.id] = chosen[process.parent];
      } else if (!process.is_shell()) {
        chosen[process.id] = process.handles(SIGTERM) ? SIGTERM : SIGINT;
        is_awaited = is_awaited || (process.handles(SIGINT) && !process.handles(SIGTERM));
      }
    }
    if (!is_awaited) {
      signal_all(SIGTERM);
      return false;
    }
    for (const ProcessStatus& process : processes) {
      // For a trap on EXIT, a shell handles every signal that would end it.
      const int for_shell = process.handles(SIGTERM) && !process.handles(SIGALRM) ? SIGTERM : SIGINT;
      kill(process.id, chosen.contains(process.id) ? chosen[process.id] : for_shell);
    }
    return true;
  }

  void end_everything() {
    for (reap(WNOHANG); has_children_; reap(0)) {
      signal_all(SIGKILL);
    }
  }

  SandboxSpec& spec_;
  std::vector<Descriptor> files_;
  const Channel& control_;
  Descriptor children_;
  std::optional<FileDigests> digests_;
  std::optional<HostRoot> host_;
  std::optional<TraceWriter> writer_;
  std::optional<Tracer> tracer_;
  pid_t step_ = 0;  ///< 0 once it has ended.
  pid_t group_ = 0;
  uint64_t log_inode_ = 0;
  std::optional<BackgroundJobs> jobs_;
  double command_ended_at_ = 0;
  double next_look_ = 0;
  double reaped_cpu_seconds_ = 0;
  bool has_named_jobs_ = false;
  bool has_children_ = true;
  SandboxExit exit_;
};

}  // namespace

void supervise_steps(SandboxSpec spec, std::vector<Descriptor> files,
                     const std::optional<Identity>& identity) noexcept {
  const Channel control(std::move(files[kControlFile]));
  // Under another name, `pkill mlbuild` leaves this process to clean up.
  prctl(PR_SET_NAME, "step-supervisor");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (!spec.interactive) {
    setsid();
  }
  LastingNamespaces lasting;
  while (Supervisor(spec, std::move(files), control).run(identity, lasting) && leave_root(lasting)) {
    std::optional<Channel::Message> request = control.receive();
    while (request && request->files.empty()) {
      request = control.receive();  // That was an order for the step that has ended.
    }
    if (!request) {
      return;
    }
    spec = decode<SandboxSpec>(request->bytes).value();
    files = std::move(request->files);
  }
}

}  // namespace mlbuild
