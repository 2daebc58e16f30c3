#include "execution/cpu_share.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "base/units.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

/// The CPUs that the scheduler of a cluster lets this job use; nothing if it sets no limit.
std::optional<double> allotted_cpus(const Variables& variables) {
  if (variables.find("SLURM_JOB_ID")) {
    return parse_number(variables.find("SLURM_CPUS_ON_NODE").value_or("1"));
  }
  const std::string limit = try_read_file("/sys/fs/cgroup/cpu.max").value_or("");
  const std::vector<std::string_view> words = split(trim(limit), ' ');
  const std::optional<double> quota = words.size() == 2 ? parse_number(words[0]) : std::nullopt;
  return quota ? std::optional(std::ceil(*quota / parse_number(words[1]).value_or(*quota))) : std::nullopt;
}

}  // namespace

CpuShare CpuShare::of(const RunRecord& record) {
  constexpr double kMost = 1'000'000;
  const Fact* fact = find_named(record.facts, "cpus");
  const double threads = fact != nullptr ? parse_number(fact->value).value_or(1) : 1;
  return {.threads = threads >= 1 && threads <= kMost ? static_cast<int>(threads) : 1};
}

void CpuShare::decide_here(const Variables& variables) {
  if (threads > 0) {
    return;
  }
  // Slurm gives each job CPUs of its own.
  const int share = static_cast<int>(processor_count()) / (variables.find("SLURM_JOB_ID") ? 1 : steps);
  threads = static_cast<int>(std::min<double>(share, allotted_cpus(variables).value_or(share)));
}

}  // namespace mlbuild
