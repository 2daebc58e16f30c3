#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.h"

namespace mlbuild {

/// What /proc says of a process.
struct ProcessStatus {
  pid_t id = 0;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  double cpu_seconds = 0;  ///< With those of the children that it has waited for.
  bool has_ended = false;
  uint64_t resident_bytes = 0;
  uint64_t handled_signals = 0;

  bool handles(int signal) const { return ((handled_signals >> (signal - 1)) & 1) != 0; }
  bool is_shell() const;
  std::string command_line() const;
  uint64_t bytes_written() const;

  /// The paths that it has open for writing. A pipe is spelled as /proc does.
  Strings files_being_written() const;
};

/// The processes below the calling one, parents first. Orphans stay among them if it is a subreaper.
std::vector<ProcessStatus> descendants();

}  // namespace mlbuild
