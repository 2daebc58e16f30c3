#pragma once

#include <span>

#include "os/fs/descriptor.h"

namespace mlbuild {

/// A system call that the tracer is told of, and which of its arguments are what. -1 is none.
struct WatchedCall {
  enum class Kind {
    Open,
    OpenHow,
    Lookup,
    Presence,  ///< The call learns less than stat would: nothing of a file's size or times.
    Enter,
    ReadLink,
    ReadInput,
    Execute,
    Connect,
    Bind,
    Listen,
    ChildSignal,

    // The calls below matter only in the workspace's files.
    Change,        ///< The call makes or removes a file, which depends on what is there.
    Alter,         ///< The call changes a file that is there.
    Link,          ///< The call makes a symbolic link.
    RemoveFolder,  ///< Which depends on what is in it.
    Move,          ///< The call renames or links a file.
  };

  long number;
  Kind kind;
  int folder = -1;
  int path = -1;
  int flags = -1;
  int second_folder = -1;
  int second_path = -1;
};

std::span<const WatchedCall> watched_calls();

/// The BPF program that reports those calls; empty if the kernel is too old for it.
std::string compile_watch_filter(bool watches_workspace, bool watches_input = false);

/// Makes those calls, by this process and its children, wait for the holder of the returned descriptor.
/// The descriptor is empty if the kernel cannot do that, or if someone outside is watching already.
Descriptor install_watch_filter(const std::string& compiled);

/// Why steps cannot be watched here, once that has been found.
std::string why_unwatched();

}  // namespace mlbuild
