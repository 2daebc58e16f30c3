#include "os/process/descriptor_limit.h"

#include <sys/resource.h>

#include <optional>

namespace mlbuild {
namespace {

std::optional<rlimit> callers_limit;

}  // namespace

void raise_descriptor_limit() {
  rlimit limit{};
  if (!callers_limit && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    callers_limit = limit;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

void restore_descriptor_limit(pid_t process) {
  if (callers_limit) {
    prlimit(process, RLIMIT_NOFILE, &*callers_limit, nullptr);
  }
}

}  // namespace mlbuild
