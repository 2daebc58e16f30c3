#include "os/process/interrupt.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <csignal>

#include "base/error.h"

namespace mlbuild {
namespace {

std::atomic<int> count = 0;
std::atomic<int> descriptor = -1;
std::atomic<int> last_signal = 0;
std::atomic<int> deferrals = 0;

void on_signal(int number) {
  const int saved = errno;
  last_signal = number;
  ++count;
  eventfd_write(descriptor, 1);
  errno = saved;
}

}  // namespace

void catch_interrupts() {
  if (descriptor >= 0) {
    return;
  }
  descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);

  // Under nohup a closed terminal must not end the build.
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) {
    sigaction(SIGHUP, &action, nullptr);
  }
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
}

int interrupt_count() {
  return count;
}

bool was_ctrl_c() {
  return count > 0 && last_signal == SIGINT;
}

int interrupt_descriptor() {
  return descriptor;
}

void throw_if_interrupted() {
  if (count > 0) {
    throw Error(Error::Kind::Interrupted, "interrupted");
  }
}

bool forget_interrupts() {
  eventfd_t ignored = 0;
  eventfd_read(descriptor, &ignored);
  return count.exchange(0) > 0;
}

InterruptDeferral::InterruptDeferral() {
  ++deferrals;
}

InterruptDeferral::~InterruptDeferral() {
  --deferrals;
}

void throw_if_read_is_interrupted() {
  if (deferrals == 0 || count > 1) {
    throw_if_interrupted();
  }
}

void interruptible_sleep(double seconds) {
  pollfd watched{descriptor, POLLIN, 0};
  poll(&watched, 1, static_cast<int>(seconds * 1000));
  throw_if_interrupted();
}

}  // namespace mlbuild
