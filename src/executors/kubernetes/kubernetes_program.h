#pragma once

#include "executors/kubernetes/kubectl.h"
#include "executors/remote/cluster.h"

namespace mlbuild {

/// A copy of this program in a namespace, as ConfigMaps. Every cluster can mount those, so a pod needs no
/// tool to download it with, and no build that is still running.
struct ClusterProgram {
  static constexpr const char* kLabel = "mlbuild/upload";

  std::string upload;  ///< The value of that label, on the ConfigMaps and on the Jobs that use them.
  Strings config_maps;

  /// Uploads it unless it is there, and then removes copies that are 30 days old and that no Job uses.
  static ClusterProgram provide(const Kubectl& kubectl, const ClusterContext& site);
};

}  // namespace mlbuild
