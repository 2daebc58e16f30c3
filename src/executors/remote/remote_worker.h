#pragma once

#include "executors/remote/remote_server.h"
#include "worker/worker.h"

namespace mlbuild {

/// What a remote worker is told about its place on a cluster.
struct WorkerPlace {
  std::string top;  ///< What `//` means in host inputs.
  Variables variables = Variables::of_process();
  std::optional<Strings> own_image;  ///< In a pod, the variables of its image.
  bool is_follower = false;          ///< This is a node other than 0.
  double grace_seconds = 0;          ///< What the cluster gives a step with a checkpoint to save it.
};

/// How a job reaches the remote worker, and how its results leave. The log and the progress leave through the
/// methods of JobListener.
class Transport : public JobListener {
 public:
  virtual WorkerPlace place() const = 0;

  /// Nothing if there is no step to run, as when an earlier attempt has finished it.
  virtual std::optional<Job> receive() = 0;
  /// Brings the job's inputs and checkpoint into the store. Says whether the job continues an attempt of its
  /// own.
  virtual bool prepare(const Job& job) = 0;

  /// Runs node 0 of a step with several nodes.
  virtual Outcome lead(const Job& job, Worker& worker) = 0;
  /// Runs one of the other nodes.
  virtual void follow(const Job& job, Worker& worker) = 0;

  /// Leaves the job's ending for the build, unless an interrupt cut the step short, as the cluster may start
  /// the job again. Gives the worker's exit status.
  virtual int deliver(const Job& job, JobEnd& end) = 0;
};

/// The life of a job on a machine of any executor. Gives the exit status.
int run_remote_worker(RemoteFolder& folder, Transport& transport, Spawner& spawner);

/// For Slurm and SSH, where the job and all that it leaves are files in the remote folder.
std::unique_ptr<Transport> make_folder_transport(RemoteFolder& folder, const std::string& top,
                                                 const std::string& name, bool is_follower);

/// For a pod, which has its job from the shared cache and its own Secret.
std::unique_ptr<Transport> make_pod_transport(RemoteFolder& folder);

}  // namespace mlbuild
