#include "executors/kubernetes/kubernetes_objects.h"

#include <fmt/format.h>

#include "base/path.h"
#include "environment/host/host_view.h"
#include "executors/kubernetes/pod_protocol.h"
#include "os/libraries/base64.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

/// Tables are merged. An item of a list is merged into the one with its name, and is otherwise added.
void merge(Json& into, const Json& more) {
  if (into.is_object() && more.is_object()) {
    for (const auto& [key, value] : more.items()) {
      merge(into[key], value);
    }
  } else if (into.is_array() && more.is_array()) {
    for (const Json& item : more) {
      const std::string name = text_at(item, "/name");
      const auto same = std::find_if(into.begin(), into.end(), [&](const Json& other) {
        return !name.empty() && !item.contains("mountPath") && text_at(other, "/name") == name;
      });
      same != into.end() ? merge(*same, item) : into.push_back(item);
    }
  } else {
    into = more;
  }
}

/// Kubernetes would expand `$(NAME)`.
std::string literal(const std::string& text) {
  return replace_all(text, "$", "$$");
}

Json mount_of(const char* volume, const char* path) {
  return {{"name", volume}, {"mountPath", path}};
}

Json step_container(const JobRequest& request, const ExecutorSettings& settings) {
  Strings words{request.program ? join_path(kPodWork, "bin/mlbuild") : settings.program,
                std::string(kRemoteCommand), "pod", join_path(kPodWork, "worker")};
  // A step in its own image sees nothing of what `setup` would do.
  if (!settings.setup.empty() && request.own_image.empty()) {
    words.insert(words.begin(), {"bash", "-c", setup_script(settings) + "\nexec \"$@\"", "setup"});
  }
  std::ranges::transform(words, words.begin(), literal);
  Json resources{{"requests", {{"cpu", std::to_string(request.cpus)}}}};
  if (request.memory > 0) {
    resources["requests"]["memory"] = std::to_string(request.memory);
  }
  if (request.gpus > 0) {
    resources["requests"]["nvidia.com/gpu"] = resources["limits"]["nvidia.com/gpu"] =
        std::to_string(request.gpus);
  }
  const Json own_name{{"name", "MLBUILD_POD"},
                      {"valueFrom", {{"fieldRef", {{"fieldPath", "metadata.name"}}}}}};
  const Json volumes{{"name", kVolumesVariable}, {"value", literal(join(request.volumes, ":"))}};
  return {{"name", kStepContainer},
          {"image", request.own_image.empty() ? settings.image : request.own_image},
          {"command", words},
          {"env", Json::array({own_name, volumes})},
          {"resources", resources},
          {"terminationMessagePolicy", "FallbackToLogsOnError"},
          {"volumeMounts",
           Json::array({mount_of("mlbuild-work", kPodWork), mount_of("mlbuild-secret", kPodSecret)})}};
}

/// It has the step's image and limits, and none of the variables that `pod` adds.
void add_unpacker(Json& pod, const ClusterProgram& program) {
  Json container{{"name", "unpack-mlbuild"},
                 {"command", Strings{join_path(kPodProgramParts, "unpack"), kPodProgramParts, kPodWork}},
                 {"volumeMounts", Json::array({mount_of("mlbuild-work", kPodWork),
                                               mount_of("mlbuild-parts", kPodProgramParts)})}};
  for (const char* key :
       {"image", "imagePullPolicy", "resources", "securityContext", "terminationMessagePolicy"}) {
    if (pod["containers"][0].contains(key)) {
      container[key] = pod["containers"][0][key];
    }
  }
  for (const char* kind : {"requests", "limits"}) {
    if (container["resources"].contains(kind)) {
      container["resources"][kind].erase("nvidia.com/gpu");
    }
  }
  Json sources = Json::array();
  for (const std::string& name : program.config_maps) {
    sources.push_back({{"configMap", {{"name", name}}}});
  }
  pod["initContainers"].push_back(container);
  pod["volumes"].push_back(
      {{"name", "mlbuild-parts"}, {"projected", {{"defaultMode", 0555}, {"sources", sources}}}});
}

/// A pod's own is 64 MB, which is too little for a DataLoader's workers.
void add_shared_memory(Json& pod) {
  Json& mounts = pod["containers"][0]["volumeMounts"];
  if (std::none_of(mounts.begin(), mounts.end(),
                   [](const Json& mount) { return text_at(mount, "/mountPath") == "/dev/shm"; })) {
    mounts.push_back(mount_of("mlbuild-shm", "/dev/shm"));
    pod["volumes"].push_back({{"name", "mlbuild-shm"}, {"emptyDir", {{"medium", "Memory"}}}});
  }
}

Json pod_template(const JobRequest& request, const ExecutorSettings& settings, const Json& labels) {
  Json pod{{"restartPolicy", "Never"},
           {"enableServiceLinks", false},
           {"automountServiceAccountToken", false},
           {"terminationGracePeriodSeconds", 120},
           {"containers", Json::array({step_container(request, settings)})},
           {"volumes",
            Json::array({{{"name", "mlbuild-secret"}, {"secret", {{"secretName", request.job_name}}}}})}};
  if (request.nodes > 1) {
    pod["subdomain"] = request.job_name;
  }
  Json more = Json::parse(settings.pod);
  Json metadata{{"labels", labels},
                {"annotations", {{"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"}}}};
  merge(metadata, more.value("metadata", Json::object()));
  more.erase("metadata");
  for (size_t i = 0; i < list_at(more, "/containers").size(); ++i) {
    more["containers"][i].emplace("name", kStepContainer);
  }
  merge(pod, more);
  Json& volumes = pod["volumes"];
  if (std::none_of(volumes.begin(), volumes.end(),
                   [](const Json& volume) { return text_at(volume, "/name") == "mlbuild-work"; })) {
    volumes.push_back({{"name", "mlbuild-work"}, {"emptyDir", Json::object()}});
  }
  // The key says that the step ran in this one.
  if (!request.own_image.empty()) {
    pod["containers"][0]["image"] = request.own_image;
  }
  add_shared_memory(pod);
  if (request.program) {
    add_unpacker(pod, *request.program);
  }
  return {{"metadata", metadata}, {"spec", pod}};
}

Json owned(const char* kind, const std::string& job_name, const std::string& uid) {
  const Json owner{{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"name", job_name}, {"uid", uid}};
  return {{"apiVersion", "v1"},
          {"kind", kind},
          {"metadata", {{"name", job_name}, {"ownerReferences", Json::array({owner})}}}};
}

}  // namespace

Strings volumes_of(const ExecutorSettings& settings, const std::string& cache) {
  Strings volumes;
  for (const Json& container : list_at(Json::parse(settings.pod), "/containers")) {
    const std::string name = text_at(container, "/name");
    for (const Json& mount :
         name.empty() || name == kStepContainer ? list_at(container, "/volumeMounts") : Json::array()) {
      const std::string place = normal_path(text_at(mount, "/mountPath"));
      if (place != normal_path(cache) && place != "/tmp" && !is_within(place, "/dev")) {
        volumes.push_back(place);
      }
    }
  }
  return volumes;
}

Json job_object(const JobRequest& request, const ExecutorSettings& settings) try {
  Json labels{{"app.kubernetes.io/managed-by", "mlbuild"},
              {kCheckoutLabel, request.checkout},
              {kJobLabel, request.job_name}};
  if (request.program) {
    labels[ClusterProgram::kLabel] = request.program->upload;
  }
  const Json pod = pod_template(request, settings, labels);
  // Only a pod that the cluster took away is replaced. The outcome is in the cache, so the Job need not stay.
  const Json disrupted{{"action", "Ignore"},
                       {"onPodConditions", Json::array({{{"type", "DisruptionTarget"}}})}};
  Json spec{{"backoffLimit", 0},
            {"podFailurePolicy", {{"rules", Json::array({disrupted})}}},
            {"ttlSecondsAfterFinished", 600},
            {"template", pod}};
  if (request.nodes > 1) {
    spec.update(
        {{"completionMode", "Indexed"}, {"completions", request.nodes}, {"parallelism", request.nodes}});
  }
  return {{"apiVersion", "batch/v1"},
          {"kind", "Job"},
          {"metadata",
           {{"name", request.job_name},
            {"labels", pod["metadata"]["labels"]},
            {"annotations", {{"mlbuild/target", printable(request.target)}}}}},
          {"spec", spec}};
} catch (const Json::exception& error) {
  throw failure(fmt::format("the `pod` of {} does not have the shape of a pod's spec: {}", settings.name,
                            error.what()));
}

Json secret_object(const std::string& job_name, const std::string& uid, const std::string& config,
                   const std::string& credentials) {
  Json secret = owned("Secret", job_name, uid);
  secret["data"] = {{"order", base64_of(config)}, {"credentials", base64_of(credentials)}};
  return secret;
}

Json service_object(const std::string& job_name, const std::string& uid) {
  Json service = owned("Service", job_name, uid);
  service["spec"] = {
      {"clusterIP", "None"}, {"publishNotReadyAddresses", true}, {"selector", {{kJobLabel, job_name}}}};
  return service;
}

}  // namespace mlbuild
