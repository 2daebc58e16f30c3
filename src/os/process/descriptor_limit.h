#pragma once

#include <sys/types.h>

// A build holds several descriptors for each running step, so it needs more than the usual soft limit of
// 1024. Other programs get the caller's limit, as one that uses select() breaks on a descriptor above that.
namespace mlbuild {

/// Raises this process's soft limit to the hard one.
void raise_descriptor_limit();

/// Gives a process, by default this one, the soft limit from before that.
void restore_descriptor_limit(pid_t process = 0);

}  // namespace mlbuild
