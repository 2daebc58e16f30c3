#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "os/fs/lock.h"
#include "os/libraries/sqlite.h"

// Kernel locks in a file beside the database: slot 0 for its set-up, and slot N while build N lives.
namespace mlbuild {

FileLock lock_lineage_setup(const std::string& database);

/// Take it before the build's row is committed, and keep it until its end is.
FileLock lock_live_build(const std::string& database, int64_t build);

/// Whether a process holds that lock. Someone who may not read the workspace cannot tell, and is told yes.
bool is_build_alive(const std::string& database, int64_t build);

/// A build stops when this file appears, from whichever host.
inline std::string cancel_request_file(const std::string& database, int64_t build) {
  return database + "-cancel-" + std::to_string(build);
}

/// The builds that were recorded as running and then found without a process. One of them may have ended
/// properly in between, so only what is still running when read afterwards is lost.
std::vector<int64_t> find_dead_builds(sqlite::Database& database);

}  // namespace mlbuild
