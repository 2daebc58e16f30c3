#include "os/process/descriptor_limit.h"

#include <sys/resource.h>

#include <optional>

namespace mlbuild {
namespace {

std::optional<rlimit>& callers_limit() {
  static std::optional<rlimit> limit;
  return limit;
}

}  // namespace

void raise_descriptor_limit() {
  rlimit limit{};
  if (!callers_limit() && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    callers_limit() = limit;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

void restore_descriptor_limit(pid_t process) {
  if (const std::optional<rlimit>& limit = callers_limit()) {
    prlimit(process, RLIMIT_NOFILE, &*limit, nullptr);
  }
}

}  // namespace mlbuild
