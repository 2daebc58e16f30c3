#pragma once

#include "executors/kubernetes/kubernetes_job.h"
#include "executors/remote/host_check.h"

namespace mlbuild {

/// What the pods of an executor's own image have installed. It takes a pod to tell, unless the image is
/// sealed: named by its digest, and with no volumes. Thread-safe.
class KubernetesImage : private HostCheck {
 public:
  explicit KubernetesImage(KubernetesContext& cluster);
  KubernetesImage(const KubernetesImage&) = delete;
  KubernetesImage& operator=(const KubernetesImage&) = delete;
  ~KubernetesImage() override;

  bool is_sealed() const { return is_sealed_; }
  std::optional<Trainer> trainer();
  Strings host_differences(const std::string& set);
  using HostCheck::note_holding;

  /// A step that could not be watched has used the image of its job as a whole. Beside a volume, it may have
  /// used anything.
  void mark_host_inputs_valid(PodEnd& ending, KubernetesJob& job) const;

 private:
  /// A sealed image needs no ID.
  ObservedInput whole_image(const std::string& id) const;

  bool can_ask_together(const std::string& set, const std::string& other) override;
  void ask(const Strings& sets) override;
  Status poll() override;

  KubernetesContext& cluster_;
  bool is_sealed_;
  Digest settings_;
  std::string name_ = "check-" + random_name();
  std::optional<KubernetesJob> job_;  ///< Each `ask` takes a new one.
  Strings asked_;
  std::mutex mutex_;
  std::optional<RemoteCapacity> capacity_;  ///< As a pod of this build has told it.
};

}  // namespace mlbuild
