#include "executors/slurm/slurm_nodes.h"

#include <fmt/format.h>

#include "base/units.h"
#include "executors/slurm/slurm_queue.h"
#include "os/net/sockets.h"

namespace mlbuild {
namespace {

/// Holds node 0's address, port and token.
constexpr const char* kLeaderVariable = "MLBUILD_LEADER";

/// A node's name need not be known to DNS.
std::string address_of_node(const std::string& node) {
  const std::string facts =
      ask_slurm({"scontrol", "--oneliner", "show", "node", node}, "asking Slurm for " + node);
  for (const std::string_view word : split(facts, ' ')) {
    if (word.starts_with("NodeAddr=")) {
      return std::string(word.substr(word.find('=') + 1));
    }
  }
  return node;
}

}  // namespace

Outcome run_on_slurm_nodes(const Job& job, const Strings& command, JobListener& listener, Worker& worker) {
  const std::string here = environment_variable("SLURMD_NODENAME").value_or("");
  const std::string token = random_name(32);
  NodeGathering gathering(0, token, false);
  Strings words{"srun",
                fmt::format("--nodes={}", job.action.nodes - 1),
                fmt::format("--ntasks={}", job.action.nodes - 1),
                fmt::format("--cpus-per-task={}", job.action.cpus),
                "--exclude=" + here,
                "--export=ALL",
                "--input=none",
                "--kill-on-bad-exit=1",
                "--wait=0"};
  words.insert(words.end(), command.begin(), command.end());
  Program srun({.words = words,
                .variables = {fmt::format("{}={} {} {}", kLeaderVariable, address_of_node(here),
                                          gathering.port(), token)},
                .interruptible = false,
                .has_stream = true});
  Outcome outcome = gathering.run(job, listener, worker, [&] {
    if (is_readable(srun.stream(), 0)) {
      throw failure("its other nodes did not start: " + srun.wait().error_output(5));
    }
  });
  gathering.dismiss();
  is_readable(srun.stream(), 10);  // They have their scratch folders to remove.
  return outcome;
}

void join_slurm_nodes(const Job& job, Worker& worker) {
  const std::string leader = environment_variable(kLeaderVariable).value_or("");
  const std::vector<std::string_view> words = split(leader, ' ');
  const auto number = [](std::string_view text) { return static_cast<int>(parse_number(text).value_or(0)); };
  const int rank = number(environment_variable("SLURM_PROCID").value_or("")) + 1;
  if (words.size() != 3 ||
      !join_nodes(job, rank, {std::string(words[0]), number(words[1]), std::string(words[2])}, worker)) {
    throw failure(
        fmt::format("node {} cannot reach node 0, at {}", rank, leader.substr(0, leader.rfind(' '))));
  }
}

}  // namespace mlbuild
