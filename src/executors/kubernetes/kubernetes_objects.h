#pragma once

#include <nlohmann/json.hpp>

#include "executors/kubernetes/kubernetes_program.h"

// The objects that make up a job in a cluster.
namespace mlbuild {

/// On a checkout's Jobs and pods.
constexpr const char* kCheckoutLabel = "mlbuild/checkout";
/// On each of them too, with the Job's name.
constexpr const char* kJobLabel = "mlbuild/job";
constexpr const char* kStepContainer = "step";

struct JobRequest {
  std::string job_name;
  std::string checkout;
  std::string target;
  std::string own_image;                  ///< The step's; empty for the executor's.
  std::optional<ClusterProgram> program;  ///< Absent if the image has mlbuild.
  int nodes = 1;
  int cpus = 1;
  int gpus = 0;
  uint64_t memory = 0;
  Strings volumes;  ///< The volumes that the step sees.
};

/// Where the executor's `pod` mounts volumes that a step could read. It has a /tmp of its own.
Strings volumes_of(const ExecutorSettings& settings, const std::string& cache);

/// With the executor's `pod` merged in.
nlohmann::json job_object(const JobRequest& request, const ExecutorSettings& settings);

/// Kubernetes removes these with the Job that has that uid.
nlohmann::json secret_object(const std::string& job_name, const std::string& uid, const std::string& config,
                             const std::string& credentials);
nlohmann::json service_object(const std::string& job_name, const std::string& uid);

}  // namespace mlbuild
