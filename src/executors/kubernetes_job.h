#pragma once

#include "base/lazy.h"
#include "executors/kubernetes_gang.h"
#include "executors/kubernetes_objects.h"
#include "executors/kubernetes_status.h"
#include "executors/pod_log.h"
#include "executors/pod_protocol.h"
#include "store/parcels.h"

namespace mlbuild {

/// What the jobs of one Kubernetes executor share.
struct KubernetesSite {
  explicit KubernetesSite(ClusterSite given);

  ClusterSite site;
  Kubectl kubectl;
  std::string cache;  ///< Its URL, as a pod can use it.
  Strings volumes;    ///< Those that a step without an image of its own sees.
  Lazy<std::string> checkout;
  Lazy<std::string> key;  ///< The checkout's, for parcels.
  Placements placements{kubectl};
  Lazy<JobStatuses> statuses;
  Lazy<ClusterProgram> program;
  Lazy<std::unique_ptr<Remote>> remote;
  Lazy<Parcels> parcels;
};

/// One Job, as the build sees it. A note in the executor's folder lets a later build find it.
class KubernetesJob {
 public:
  KubernetesJob(KubernetesSite& cluster, const std::string& name);

  bool is_submitted() const { return note_.is_submitted; }
  bool is_afresh() const { return note_.is_afresh; }

  /// Removes any earlier Job of this name, and leaves the parcel for the next.
  void send(const Parcel& parcel, bool afresh);

  /// It fills in what the request and the order say of the cluster.
  void create(JobRequest request, PodOrder order);

  /// Throws if a pod can never start, and then removes the Job.
  Presence presence();

  PodLog& log() { return log_; }

  /// The one image that its pods ran in, and the `writers` of its result, who may be of an earlier Job.
  /// Empty if they differ, or if no build saw one of the writers.
  std::string image_id(const Strings& writers = {});

  /// What the pod has sent back, once it has.
  const std::optional<Parcel>& answer();

  /// With `waits`, until its pods have saved their checkpoints and are gone.
  void remove(bool waits);

 private:
  struct Note {
    std::string ticket;
    bool is_afresh = false;
    bool is_submitted = false;
    bool shares_images = false;    ///< A later Job may resume its checkpoint under the same tag.
    std::vector<PodImage> images;  ///< A Job that has ended soon goes, with its pods.

    static auto fields(auto& self) {
      return std::tie(self.ticket, self.is_afresh, self.is_submitted, self.shares_images, self.images);
    }
  };

  std::string credentials() const;
  void renew_credentials();
  void update_status();
  void delete_objects(const std::string& kinds, bool waits) const;
  bool has_seen(const std::string& pod) const;
  std::optional<Parcel> find_parcel(const std::string& name);

  KubernetesSite& cluster_;
  std::string note_file_;
  Note note_;
  JobStatus status_;
  Gang gang_;
  PodLog log_;
  std::optional<Parcel> answer_;
  double blocked_since_ = 0;
  std::string lent_;
  double renew_at_ = 0;
};

}  // namespace mlbuild
