#include "executors/local.h"

namespace mlbuild {

GpuLease LocalExecutor::lease_gpus(Job& job, JobListener& listener) {
  if (job.gpus.empty()) {
    return {};
  }
  GpuLease lease(job.gpus.size(), gpus_.get(), gpu_identities_.get(), variables_, [&] {
    listener.notice(job.action.label + " waits for a GPU that another of your builds has");
  });
  job.gpus = lease.names();
  return lease;
}

Outcome LocalExecutor::run_here(const Job& job, JobListener& listener) {
  return job.action.nodes > 1 ? run_nodes_here(job, listener, worker_) : worker_.run(job, listener);
}

Outcome LocalExecutor::run(const Job& job, JobListener& listener) {
  if (job.gpus.empty()) {
    return run_here(job, listener);
  }
  Job leased = job;
  GpuLease lease;
  try {
    lease = lease_gpus(leased, listener);
  } catch (const Error& error) {
    Outcome outcome;
    outcome.fail(error);
    return outcome;
  }
  return run_here(leased, listener);
}

}  // namespace mlbuild
