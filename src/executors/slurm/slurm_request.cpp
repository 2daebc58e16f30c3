#include "executors/slurm/slurm_request.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/units.h"
#include "executors/slurm/slurm_queue.h"
#include "os/machine.h"

namespace mlbuild {
namespace {

int count_in(std::string_view text, int otherwise) {
  return static_cast<int>(parse_number(text).value_or(otherwise));
}

/// "gpu:a100:4(S:0-1),gpu:v100:2" has 6, and 4 of the type a100.
int gpus_in(std::string_view resources, const std::string& type) {
  int count = 0;
  for (std::string_view resource : split(resources, ',')) {
    resource = resource.substr(0, resource.find('('));
    if (resource.starts_with(type.empty() ? "gpu:" : "gpu:" + type + ":")) {
      count += count_in(resource.substr(resource.rfind(':') + 1), 1);
    }
  }
  return count;
}

/// Of [[DAYS-]HOURS:]MINUTES:SECONDS; 0 for "infinite".
int64_t minutes_in(std::string_view time) {
  const std::string text = replace_all(time, "-", ":");
  std::vector<std::string_view> parts = split(text, ':');
  parts.insert(parts.begin(), 4 - std::min<size_t>(parts.size(), 4), "0");
  return (int64_t{count_in(parts[0], 0)} * 24 + count_in(parts[1], 0)) * 60 + count_in(parts[2], 0);
}

/// By node, the CPUs that are not reserved for the system. Slurm tells them from 22.05 on.
std::map<std::string, int, std::less<>> usable_cpus() {
  const std::string listing =
      ask_slurm({"scontrol", "--oneliner", "show", "node"}, "asking Slurm for its nodes");
  std::map<std::string, int, std::less<>> cpus;
  std::string node;
  for (const std::string_view line : split(listing, '\n')) {
    for (const std::string_view word : split(line, ' ')) {
      const std::string_view value = word.substr(word.find('=') + 1);
      if (word.starts_with("NodeName=")) {
        node = value;
      } else if (word.starts_with("CPUEfctv=")) {
        cpus[node] = count_in(value, 1);
      }
    }
  }
  return cpus;
}

/// Takes an option out of the flags, in either of its spellings, and gives the last value that it had.
std::optional<std::string> take_out(Strings& flags, const std::string& option) {
  std::optional<std::string> value;
  for (auto flag = flags.begin(); flag != flags.end();) {
    if (*flag == option && flag + 1 != flags.end()) {
      value = flag[1];
      flag = flags.erase(flag, flag + 2);
    } else if (flag->starts_with(option + "=")) {
      value = flag->substr(option.size() + 1);
      flag = flags.erase(flag);
    } else {
      ++flag;
    }
  }
  return value;
}

}  // namespace

SlurmPartition SlurmPartition::read(const ExecutorSettings& settings) {
  Strings words{"sinfo", "--noheader", "--Node", "--format=%P|%N|%c|%B|%G|%l|%n"};
  if (!settings.partition.empty()) {
    words.push_back("--partition=" + settings.partition);
  }
  const std::string listing = ask_slurm(words, "asking Slurm for its nodes");
  const auto usable = usable_cpus();
  SlurmPartition partition;
  std::set<std::string_view> nodes;
  for (const std::string_view line : split(listing, '\n')) {
    const std::vector<std::string_view> columns = split(line, '|');
    // The default partition has a star.
    if (columns.size() != 7 ||
        (settings.partition.empty() && !columns[0].ends_with('*') && contains(listing, "*|"))) {
      continue;
    }
    partition.is_only_this_machine &= columns[6] == "localhost" || columns[6] == host_name();
    const auto known = usable.find(columns[1]);
    int cpus = known != usable.end() ? known->second : count_in(columns[2], 1);
    cpus = std::min(cpus, count_in(columns[3], cpus));
    const int gpus = gpus_in(columns[4], settings.gpu_type);
    if (settings.gpu_type.empty() || gpus > 0) {
      partition.least_cpus = nodes.empty() ? cpus : std::min(partition.least_cpus, cpus);
      partition.most_cpus = std::max(partition.most_cpus, cpus);
      partition.most_gpus = std::max(partition.most_gpus, gpus);
      partition.minutes = std::max(partition.minutes, minutes_in(columns[5]));
      nodes.insert(columns[1]);
    }
  }
  if (nodes.empty()) {
    throw failure(fmt::format("Slurm has no nodes for the executor {}", settings.name),
                  settings.gpu_type.empty() ? "check its partition" : "check its partition and its gpu_type");
  }
  partition.nodes = static_cast<int>(nodes.size());
  return partition;
}

Strings SlurmRequest::flags(const ExecutorSettings& settings) const {
  Strings flags = settings.sbatch_flags;
  // sbatch takes only one way to ask for memory, and some sites only the way that the flags have.
  if (memory > 0) {
    const uint64_t megabytes = (memory + kMiB - 1) / kMiB;
    take_out(flags, "--mem-per-gpu");
    flags.push_back(take_out(flags, "--mem-per-cpu")
                        ? fmt::format("--mem-per-cpu={}M", (megabytes + cpus - 1) / cpus)
                        : fmt::format("--mem={}M", megabytes));
  }
  // Secrets travel in the job's environment, of which --export may leave little.
  if (const auto list = secrets.empty() ? std::nullopt : take_out(flags, "--export")) {
    const bool has_none = lowercase(*list) == "none" || lowercase(*list) == "nil";
    flags.push_back("--export=" + (has_none ? "" : *list + ",") + join(secrets, ","));
  }
  flags.insert(flags.end(), {fmt::format("--nodes={}", nodes), fmt::format("--ntasks={}", nodes),
                             fmt::format("--cpus-per-task={}", cpus)});
  if (const int count = std::max(gpus, settings.min_gpus); count > 0) {
    flags.push_back(
        fmt::format("--gres=gpu:{}{}{}", settings.gpu_type, settings.gpu_type.empty() ? "" : ":", count));
  }
  if (minutes > 0) {
    flags.push_back(fmt::format("--time={}", minutes));
  }
  return flags;
}

}  // namespace mlbuild
