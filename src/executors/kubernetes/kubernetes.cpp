#include <fmt/format.h>

#include "base/encoding.h"
#include "base/path.h"
#include "base/units.h"
#include "environment/declared/images.h"
#include "executors/kubernetes/kubernetes_image.h"
#include "executors/remote/transfer.h"
#include "os/fs/sync.h"
#include "os/process/interrupt.h"
#include "store/privacy.h"
#include "store/shared/cloud_credentials.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

/// Why pods could not use the shared cache; empty if nothing here says so.
std::string cache_trouble(const KubernetesContext& cluster) {
  const ClusterContext& site = cluster.site;
  if (site.cache.remote.empty() || site.cache.read_only) {
    return site.cache.remote.empty() ? "there is none" : "it is read-only";
  }
  const Json pod = Json::parse(site.settings.pod);
  if (cluster.cache.starts_with('/')) {
    for (const Json& container : list_at(pod, "/containers")) {
      for (const Json& mount : list_at(container, "/volumeMounts")) {
        if (is_within(normal_path(cluster.cache), normal_path(text_at(mount, "/mountPath")))) {
          return {};
        }
      }
    }
    return fmt::format("the executor's `pod` mounts no volume at {}", printable(cluster.cache));
  }
  const std::string url =
      url_for_display(cluster.cache.starts_with("s3://") ? aws_endpoint() : cluster.cache);
  const bool is_loopback = contains(url + "/", "://localhost/") || contains(url, "://localhost:") ||
                           contains(url, "://127.") || contains(url, "://[::1]");
  return is_loopback && !pod.contains("hostNetwork") ? printable(url) + " is only on this machine" : "";
}

/// Of "4" or "3920m".
int whole_cpus(const std::string& quantity) {
  const bool in_thousandths = quantity.ends_with('m');
  return static_cast<int>(
      parse_number(quantity.substr(0, quantity.size() - (in_thousandths ? 1 : 0))).value_or(0) /
      (in_thousandths ? 1000 : 1));
}

/// The Job of a step. All that it reads and makes travels through the shared cache.
class StepJob : public ClusterJob {
 public:
  StepJob(KubernetesContext& cluster, const KubernetesImage& image, const std::string& name)
      : cluster_(cluster), site_(cluster.site), image_(image), name_(name), job_(cluster, name) {}

  void send(const Submission& submission) override {
    Store& store = site_.store;
    image_of(submission.job.action);
    const std::map<Digest, BlobSource> sources = files_to_send(submission.job, store);
    const std::vector<Digest> digests = transformed(sources, [](const auto& source) { return source.first; });
    const auto provide = [&](const Digest& digest) {
      if (!store.put_copy(sources.at(digest).path, digest)) {
        throw SourceChanged(sources.at(digest).path);
      }
    };
    // What steps made, and tracked data, is in the cache anyway. The user's own files may be private.
    const auto is_open = [&](const Digest& digest) {
      const auto is_this_excerpt = [&](const UsedInput& file) {
        return file.is_excerpt && file.content.digest == digest;
      };
      return sources.at(digest).stored &&
             std::ranges::none_of(submission.job.action.files, is_this_excerpt) &&
             !is_known_to_hold_secret(digest, store.layout());
    };
    const RemovalGuard resend(resend_file_);
    Job job = submission.job;
    job.credentials = {};
    try {
      job_.send({encode(job),
                 cluster_.messages->upload(digests, is_open, provide, status_of(resend.path()).exists())},
                job.purpose != Job::Purpose::Build);
    } catch (const SourceChanged&) {
      throw;
    } catch (const Error& error) {
      throw_if_interrupted();
      throw failure(fmt::format("its job cannot be sent through the shared cache {}: {}",
                                printable(url_for_display(cluster_.cache)), error.what()));
    }
  }

  void start(const Job& job) override {
    const Action& action = job.action;
    // What a step used of an image cannot always be watched, so a checkpoint stays with its image.
    const std::string image = action.is_in_image() ? "" : site_.settings.image;
    std::vector<Fact> facts{{"pod_image", image},
                            {"context", site_.settings.context},
                            {"namespace", site_.settings.kubernetes_namespace}};
    std::erase_if(facts, [](const Fact& fact) { return fact.value.empty(); });
    job_.create({.target = action.label,
                 .own_image = image_of(action),
                 .nodes = action.nodes,
                 .cpus = action.reserved_cpus(),
                 .gpus = action.gpus,
                 .memory = action.memory},
                {.checkpoint = action.checkpoint ? fmt::format("checkpoint {} {}", name_, image) : "",
                 .seed = fmt::format("seed {} {}", family_key(action).digest.hex(), image),
                 .credentials = job.credentials,
                 .secrets = site_.secrets_of(action),
                 .is_sealed = image_.is_sealed(),
                 .facts = facts});
  }

  QueueState queue_state() override { return job_.queue_state(); }

  JobState poll(bool reads_log) override {
    JobState state{job_.is_submitted(), job_.is_afresh()};
    if (const std::optional<CacheMessage>& message = job_.answer()) {
      PodEnd ending = decode<PodEnd>(message->bytes).value();
      if (reads_log) {
        cluster_.messages->download(*message, ending.log);
        job_.log().complete(ending.pod, site_.store.get_bytes(ending.log.digest).value_or(""));
      }
      if (ending.lacked_input) {
        write_file(resend_file_, "");
      }
      image_.mark_host_inputs_valid(ending, job_);
      state.end = std::move(ending.end);
    }
    state.log = reads_log ? job_.log().take_printed() : "";
    state.progress = job_.log().progress();
    return state;
  }

  void fetch(const Content& content, bool sync) override {
    try {
      cluster_.messages->download(job_.answer().value(), content);
    } catch (const BlobLost&) {
      throw;
    } catch (const Error& error) {
      if (error.system_code != 0) {
        throw;
      }
      throw ConnectionLost(std::string("its outputs cannot be downloaded: ") + error.what(),
                           "the next build picks them up");
    }
    if (sync) {
      Strings paths;
      for (const Digest& blob : blobs_of({.checkpoint = content}, site_.store.layout())) {
        paths.push_back(site_.store.layout().blob(blob));
      }
      Sync(paths).run();
    }
  }

  void cancel() override { job_.remove(true); }
  void forget() override { job_.remove(false); }

 private:
  /// Empty for the executor's.
  std::string image_of(const Action& action) const {
    if (!action.is_in_image() && site_.settings.image.empty()) {
      throw failure(fmt::format("it has no image, and nor has the executor {}", site_.settings.name));
    }
    return action.is_in_image() ? pinned_reference(action.environment.value()) : "";
  }

  KubernetesContext& cluster_;
  const ClusterContext& site_;
  const KubernetesImage& image_;
  std::string name_;
  KubernetesJob job_;
  /// This file is there if the last pod found one of its inputs damaged in the cache.
  std::string resend_file_ = join_path(site_.folder, name_ + "-resend");
};

class Kubernetes : public Cluster {
 public:
  using Cluster::Cluster;

  void check(const Target& target) const override {
    const std::string& name = site_.settings.name;
    if (const std::string trouble = cache_trouble(cluster_); !trouble.empty()) {
      throw usage_error(
          fmt::format("the executor {} needs a shared cache that its pods can reach, and {}", name, trouble),
          "set [cache] remote in workspace.toml to a bucket or a server");
    }
    if (site_.settings.image.empty() && target.environment != Target::Environment::Declared) {
      throw declaration_error(
          target.location,
          fmt::format("{} has no image, and nor has the executor {}", target.label.text(), name),
          "give the executor an `image`");
    }
  }

  /// A cluster may start more nodes, so this limits nothing.
  RemoteCapacity capacity() override {
    Strings selectors;
    const Json wanted = Json::parse(site_.settings.pod).value("nodeSelector", Json::object());
    for (const auto& [label, value] : wanted.items()) {
      selectors.push_back(label + "=" + text_at(value, ""));
    }
    const Json nodes = cluster_.kubectl.list({"nodes", "--selector=" + join(selectors, ",")},
                                             R"(listing the nodes, for cpus = "all" or gpus = "auto",)");
    RemoteCapacity capacity{0};
    for (const Json& node : nodes) {
      // The node's own pods have asked for some.
      const int cpus = std::max(1, whole_cpus(text_at(node, "/status/allocatable/cpu")) - 1);
      capacity.cpus = capacity.cpus == 0 ? cpus : std::min(capacity.cpus, cpus);
      capacity.gpus =
          std::max(capacity.gpus, whole_cpus(text_at(node, "/status/allocatable/nvidia.com~1gpu")));
    }
    capacity.cpus = std::max(capacity.cpus, 1);
    return capacity;
  }

  std::optional<Trainer> trainer() override { return image_.trainer(); }
  Strings host_differences(const std::string& host_inputs) override {
    return image_.host_differences(host_inputs);
  }
  void note_holding(const std::string& host_inputs) override { image_.note_holding(host_inputs); }

  std::shared_ptr<ClusterJob> open_job(const std::string& name) override {
    return std::make_shared<StepJob>(cluster_, image_, name);
  }

 private:
  KubernetesContext cluster_{site_};
  KubernetesImage image_{cluster_};
};

}  // namespace

std::unique_ptr<Cluster> make_kubernetes_cluster(ClusterContext site) {
  return std::make_unique<Kubernetes>(std::move(site));
}

}  // namespace mlbuild
