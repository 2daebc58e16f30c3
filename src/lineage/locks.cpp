#include "lineage/locks.h"

namespace mlbuild {
namespace {

std::string lock_file(const std::string& database) {
  return database + "-locks";
}

bool is_alive(const std::string& database, int64_t build) {
  try {
    return !FileLock::try_acquire(lock_file(database), build);
  } catch (const Error&) {
    return true;  // Someone who may only read the workspace cannot tell.
  }
}

}  // namespace

FileLock lock_lineage_setup(const std::string& database) {
  return FileLock::acquire(lock_file(database), 0, FileLock::Mode::Exclusive);
}

FileLock lock_live_build(const std::string& database, int64_t build) {
  // Shared, since numbers start again if the database is removed under a running build.
  return FileLock::acquire(lock_file(database), build, FileLock::Mode::Shared);
}

std::vector<int64_t> find_dead_builds(sqlite::Database& database) {
  std::vector<int64_t> builds = database.column<int64_t>("SELECT number FROM build WHERE status = 'running'");
  std::erase_if(builds, [&](int64_t build) { return is_alive(database.path(), build); });
  return builds;
}

}  // namespace mlbuild
