#pragma once

namespace mlbuild {

/// From now on SIGINT, SIGTERM and SIGHUP are counted instead of ending the process.
void catch_interrupts();

int interrupt_count();
bool was_ctrl_c();

/// Readable once an interrupt has come, for poll; -1 before `catch_interrupts`.
int interrupt_descriptor();

void throw_if_interrupted();

/// For work that follows from an interrupt, and that only another is to cut short. Says whether there was
/// one.
bool forget_interrupts();

/// While one lives, it takes a second interrupt to cut a long read short. So finished work is still stored.
class InterruptDeferral {
 public:
  InterruptDeferral();
  InterruptDeferral(const InterruptDeferral&) = delete;
  InterruptDeferral& operator=(const InterruptDeferral&) = delete;
  ~InterruptDeferral();
};

/// Like `throw_if_interrupted`, unless the interrupt is deferred.
void throw_if_read_is_interrupted();

/// Throws as soon as an interrupt comes.
void interruptible_sleep(double seconds);

}  // namespace mlbuild
