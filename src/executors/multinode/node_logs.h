#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "execution/job.h"
#include "worker/step_log.h"

namespace mlbuild {

/// Makes one log of what a step's nodes print. Lines of nodes other than 0 start with their rank.
/// Thread-safe.
class NodeLogs {
 public:
  NodeLogs(const Job& job, JobListener& listener)
      : listener_(listener), log_(job.log_path), nodes_(job.action.nodes) {}

  void print(int rank, std::string_view bytes);

  /// Prints the lines that have not ended, and forgets the nodes' last lines.
  void end_attempt();
  void finish() { log_.finish(); }

  /// Whether the node seems to have failed only because another had gone.
  bool blames_a_peer(int rank);
  /// The last Python exception that it printed, other than torchrun's own; empty if there is none.
  std::string exception_of(int rank);
  /// Prints its last lines again, so that they end the log.
  void repeat_tail(int rank);

 private:
  struct Printed {
    std::string tail;
    std::string unended;
  };

  void write(std::string_view bytes);
  void write_held();

  JobListener& listener_;
  std::mutex mutex_;
  StepLog log_;
  std::vector<Printed> nodes_;
  std::string held_;  ///< Whole lines that wait for node 0 to end its own.
  bool is_mid_line_ = false;
};

}  // namespace mlbuild
