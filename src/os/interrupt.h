#pragma once

namespace mlbuild {

/// From now on SIGINT, SIGTERM and SIGHUP are counted instead of ending the process.
void catch_interrupts();

int interrupt_count();

/// Readable once an interrupt has come, for poll; -1 before `catch_interrupts`.
int interrupt_descriptor();

void throw_if_interrupted();

/// Throws as soon as an interrupt comes.
void interruptible_sleep(double seconds);

}  // namespace mlbuild
