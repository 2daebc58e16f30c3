#pragma once

#include <cstdint>
#include <span>

#include "os/descriptor.h"

namespace mlbuild {

/// A system call that the tracer is told of, and which of its arguments are what. -1 is none.
struct WatchedCall {
  enum class Kind {
    Open,
    OpenHow,
    Lookup,
    Presence,  ///< It learns less than stat would: nothing of a file's size or times.
    Execute,
    Connect,
    Listen,
    ChildSignal,

    // These matter only in the workspace's files.
    Change,        ///< It makes, removes or alters a file, which depends on what is there.
    RemoveFolder,  ///< Which depends on what is in it.
    Move,          ///< It renames or links one.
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
std::string compile_watch_filter(bool watches_workspace);

/// Makes those calls, by this process and its children, wait for the holder of the returned descriptor.
/// It is empty if the kernel cannot do that, or if someone outside is watching already.
Descriptor install_watch_filter(const std::string& compiled);

}  // namespace mlbuild
