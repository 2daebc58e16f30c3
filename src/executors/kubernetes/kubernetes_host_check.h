#pragma once

#include "executors/kubernetes/kubernetes_job.h"
#include "executors/remote/known_host_inputs.h"

namespace mlbuild {

/// What the pods of an executor's own image have installed. It takes a pod to tell, unless the image is
/// sealed: named by its digest, and with no volumes. Thread-safe.
class KubernetesHostCheck {
 public:
  explicit KubernetesHostCheck(KubernetesContext& cluster);

  bool is_sealed() const { return is_sealed_; }
  std::optional<Trainer> trainer();
  Strings host_differences(const std::string& set);
  void note_holding(const std::string& set) { known_.note(set, true); }

  /// A step that could not be watched has used the image of its job as a whole. Beside a volume, it may have
  /// used anything.
  void mark_host_inputs_valid(PodEnd& ending, KubernetesJob& job) const;

 private:
  /// A sealed image needs no ID.
  ObservedInput whole_image(const std::string& id) const;
  Strings whole_image_differences(const ObservedInput& used, const std::string& set);
  void ask_a_pod(const std::string& set);
  Strings await_answers(KubernetesJob& job);

  KubernetesContext& cluster_;
  bool is_sealed_;
  Digest settings_;
  KnownHostInputs known_;
  std::mutex mutex_;
  std::optional<RemoteCapacity> capacity_;
  std::optional<std::string> image_id_;  ///< What the image's tag now stands for.
  std::map<Digest, Strings> differences_;
};

}  // namespace mlbuild
