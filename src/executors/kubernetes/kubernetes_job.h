#pragma once

#include "base/lazy.h"
#include "executors/kubernetes/kubernetes_objects.h"
#include "executors/kubernetes/kubernetes_status.h"
#include "executors/kubernetes/pod_log.h"
#include "executors/kubernetes/pod_protocol.h"
#include "store/shared/cache_messages.h"

namespace mlbuild {

/// What the jobs of one Kubernetes executor share.
struct KubernetesContext {
  explicit KubernetesContext(const ClusterContext& given);

  const ClusterContext& site;
  Kubectl kubectl;
  std::string cache;  ///< The shared cache's URL, as a pod can use it.
  Strings volumes;    ///< The volumes that a step without an image of its own sees.
  Lazy<std::string> checkout;
  Lazy<std::string> key;  ///< The checkout's, for messages.
  Lazy<JobStatuses> statuses;
  Lazy<ClusterProgram> program;
  Lazy<std::unique_ptr<CacheBackend>> remote;
  Lazy<CacheMessages> messages;
};

/// One Job, as the build sees it. A note in the executor's folder lets a later build find it.
class KubernetesJob {
 public:
  KubernetesJob(KubernetesContext& cluster, const std::string& name);

  bool is_submitted() const { return note_.is_submitted; }
  bool is_afresh() const { return note_.is_afresh; }

  /// Removes any earlier Job of this name, and leaves the message for the next.
  void send(const CacheMessage& message, bool afresh);

  /// Creates the Job and its Secret, after filling in what `request` and `config` say of the cluster.
  void create(JobRequest request, PodConfig config);

  /// Throws if a pod can never start, and then removes the Job. Withdraws a Job that stays partly placed.
  QueueState queue_state();

  PodLog& log() { return log_; }

  /// The one image that its pods ran in, and the `writers` of its result, who may be of an earlier Job.
  /// Empty if they differ, or if no build saw one of the writers.
  std::string image_id(const Strings& writers = {});

  /// What the pod has sent back, once it has.
  const std::optional<CacheMessage>& answer();

  /// With `waits`, until its pods have saved their checkpoints and are gone.
  void remove(bool waits);

 private:
  struct Note {
    std::string job_name;
    bool is_afresh = false;
    bool is_submitted = false;
    bool shares_images = false;    ///< A later Job may resume its checkpoint under the same tag.
    std::vector<PodImage> images;  ///< A Job that has ended soon goes, with its pods.

    static auto fields(auto& self) {
      return std::tie(self.job_name, self.is_afresh, self.is_submitted, self.shares_images, self.images);
    }
  };

  std::string credentials() const;
  void renew_credentials();
  void update_status();
  void withdraw();
  void delete_objects(const std::string& kinds, bool waits) const;
  bool has_seen(const std::string& pod) const;
  std::optional<CacheMessage> find_message(const std::string& name);

  KubernetesContext& cluster_;
  std::string note_file_;
  Note note_;
  JobStatus status_;
  PodLog log_;
  std::optional<CacheMessage> answer_;
  double blocked_since_ = 0;
  double partly_placed_since_ = 0;
  double pause_seconds_ = 10;          ///< The least that the next withdrawal lasts.
  std::optional<double> resubmit_at_;  ///< Set while the Job is withdrawn.
  std::string lent_;
  double renew_at_ = 0;
};

}  // namespace mlbuild
