#include "lineage/locks.h"

#include <fcntl.h>

#include "lineage/rows/build_rows.h"

namespace mlbuild {
namespace {

std::string lock_file(const std::string& database) {
  return database + "-locks";
}

}  // namespace

/// It only asks: a lock that it took would make the build look alive to others.
bool is_build_alive(const std::string& database, int64_t build) {
  const Descriptor file = try_open(lock_file(database), O_RDONLY);
  if (!file) {
    return errno != ENOENT;
  }
  flock range{};
  range.l_type = F_WRLCK;
  range.l_whence = SEEK_SET;
  range.l_start = build;
  range.l_len = 1;
  return fcntl(file.get(), F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

FileLock lock_lineage_setup(const std::string& database) {
  return FileLock::acquire(lock_file(database), 0, FileLock::Mode::Exclusive);
}

FileLock lock_live_build(const std::string& database, int64_t build) {
  // Shared, since numbers start again if the database is removed under a running build.
  return FileLock::acquire(lock_file(database), build, FileLock::Mode::Shared);
}

std::vector<int64_t> find_dead_builds(sqlite::Database& database) {
  std::vector<int64_t> builds = running_builds(database);
  std::erase_if(builds, [&](int64_t build) { return is_build_alive(database.path(), build); });
  return builds;
}

}  // namespace mlbuild
