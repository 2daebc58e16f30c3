#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/path.h"
#include "base/units.h"
#include "cache/workspace_inputs.h"
#include "executors/kubernetes/pod_checkpoint.h"
#include "executors/multinode/nodes.h"
#include "executors/remote/remote_worker.h"
#include "os/process/interrupt.h"
#include "store/shared/cloud_credentials.h"

namespace mlbuild {
namespace {

constexpr int kTerminated = 128 + SIGTERM;

PodConfig read_config() {
  const std::string bytes = read_file(join_path(kPodSecret, "order"));
  const std::string greeting = remote_greeting();
  if (!bytes.starts_with(greeting)) {
    throw failure(fmt::format("the pod has {}, and the build has another version", trim(greeting)));
  }
  return decode<PodConfig>(bytes.substr(greeting.size())).value();
}

Variables with_secrets(const Strings& secrets) {
  Variables::Map variables = Variables::of_process().all();
  for (const std::string& secret : secrets) {
    variables[secret.substr(0, secret.find('='))] = secret.substr(secret.find('=') + 1);
  }
  return Variables(std::move(variables));
}

/// As the unpacker saw them, which is without those that the executor's `pod` adds.
Strings variables_of_image() {
  const std::string text = try_read_file(join_path(kPodWork, "image-variables")).value_or("");
  Strings variables;
  for (const std::string_view variable : split(text, '\0')) {
    if (!variable.starts_with("KUBERNETES_") && !variable.starts_with("HOSTNAME=") &&
        !variable.starts_with("JOB_COMPLETION_INDEX=")) {
      variables.emplace_back(variable);
    }
  }
  return variables;
}

/// The job and its results travel through the shared cache, and what happens goes to the container's log. The
/// container's status is 0 once the job's outcome is in the cache, whatever that is.
class PodTransport : public Transport {
 public:
  explicit PodTransport(RemoteFolder& folder) : folder_(folder) {}

  WorkerPlace place() const override {
    return {.top = folder_.path,
            .variables = with_secrets(config_.secrets),
            .own_image = variables_of_image(),
            .is_follower = rank_ > 0,
            .grace_seconds = config_.grace_seconds / 2};
  }

  std::optional<Job> receive() override {
    message_ = find_job();
    // It may replace a pod that was evicted as it ended.
    if (has_ended()) {
      return std::nullopt;
    }
    if (config_.only_asks) {
      check_host_inputs();
      return std::nullopt;
    }
    Job job = decode<Job>(message_.bytes).value();
    job.credentials = config_.credentials;
    job.is_in_pod = true;
    return job;
  }

  bool prepare(const Job& job) override {
    try {
      messages_.download(message_.blobs);
    } catch (const BlobLost&) {
      ending_.lacked_input = true;
      throw;
    }
    if (rank_ > 0 || !job.action.checkpoint || job.purpose == Job::Purpose::Repeat) {
      return false;
    }
    checkpoint_.emplace(job, config_, ending_.pod, *remote_, messages_, store_, notice_);
    return checkpoint_->is_resumed();
  }

  Outcome lead(const Job& job, Worker& worker) override {
    nodes_.emplace(kPodLeaderPort, config_.node_token, [this] {
      if (checkpoint_) {
        checkpoint_->roll_back_if_incomplete();
      }
    });
    return nodes_->run(job, *this, worker, [] {});
  }

  void follow(const Job& job, Worker& worker) override {
    const LeaderAddress leader{fmt::format("{0}-0.{0}", config_.job_name), kPodLeaderPort,
                               config_.node_token};
    for (int tries = 1; !join_nodes(job, rank_, leader, worker); ++tries) {
      interruptible_sleep(0.5);
      if (tries % 20 == 0 && has_ended()) {
        break;
      }
    }
  }

  void printed(std::string_view bytes) override {
    const std::lock_guard lock(mutex_);
    write_all(log_, bytes, "the job's log");
    say(std::to_string(std::exchange(size_, size_ + bytes.size())), bytes);
  }
  void progressed(const Progress& progress) override {
    if (steady_seconds() > last_progress_ + 1) {
      last_progress_ = steady_seconds();
      say(kPodProgressWord, encode(progress));
    }
  }
  void notice(const std::string& text) override {
    if (!text.empty()) {
      say(kPodNoticeWord, text);
    }
  }

  int deliver(const Job& job, JobEnd& end) override {
    Outcome& outcome = end.outcome;
    outcome.facts.insert(outcome.facts.end(), config_.facts.begin(), config_.facts.end());
    if (checkpoint_) {
      checkpoint_->stop();
    }
    // What is left of the pod's grace period is for the uploads.
    const bool is_evicted = forget_interrupts() && !outcome.succeeded();
    if (checkpoint_ && !outcome.succeeded()) {
      upload_with_retries("its checkpoint", [&] { checkpoint_->upload_if_changed(); });
    }
    if (is_evicted) {
      return kTerminated;
    }
    ending_.end = end;
    ending_.writers = checkpoint_ ? checkpoint_->writers() : Strings{ending_.pod};
    upload_with_retries("its outputs", [&] { send_ending(job); });
    if (checkpoint_ && outcome.succeeded()) {
      upload_with_retries("its checkpoint", [&] { checkpoint_->retire(); });
    }
    if (nodes_) {
      nodes_->dismiss();
    }
    say(kPodEndWord, "");
    return 0;
  }

 private:
  void say(std::string_view word, std::string_view bytes) {
    std::string line = fmt::format("{}{}", word, kPodLineMark);
    for (const unsigned char byte : bytes) {
      line += byte < ' ' || byte > '~' || byte == '%' ? fmt::format("%{:02X}", byte)
                                                      : std::string(1, static_cast<char>(byte));
    }
    const std::lock_guard lock(mutex_);
    write_all(out_, line + "\n", "standard output");
  }

  CacheMessage find_job() {
    std::optional<CacheMessage> message;
    try {
      message = messages_.find(message_to_pod(config_.job_name));
    } catch (const Error& error) {
      throw_if_interrupted();
      throw failure(fmt::format("the pod cannot read the shared cache {}: {}", url_for_display(config_.cache),
                                error.what()),
                    config_.cache.starts_with("http")
                        ? "if the cache takes a password, put it in the URL; pods are not lent ~/.netrc"
                        : "");
    }
    if (!message) {
      throw failure(
          fmt::format("the pod does not find its job in the shared cache {}", url_for_display(config_.cache)),
          "that address must lead to the same cache from a pod");
    }
    return *message;
  }

  bool has_ended() { return messages_.find(message_from_pod(config_.job_name)).has_value(); }

  void check_host_inputs() {
    RemoteServer server(folder_.path, "");
    PodAnswers pod{.capacity = local_capacity()};
    const Strings sets = decode<Strings>(message_.bytes).value();
    for (const std::string& set : sets) {
      pod.answers.push_back(server.answer({RemoteRequest::Verb::CheckHost, "", set}));
    }
    messages_.send(message_from_pod(config_.job_name), {encode(pod)});
    say(kPodEndWord, "");
  }

  void send_ending(const Job& job) {
    const Outcome& outcome = ending_.end.outcome;
    std::vector<Digest> blobs = blobs_of(
        {.result = {.outputs = outcome.outputs}, .checkpoint = ending_.end.leftovers}, store_.layout());
    // Only the build can tell whether the unnamed outputs may be published.
    RunRecord named{.result = {.outputs = outcome.outputs}};
    take_unnamed_outputs(named.result.outputs);
    std::vector<Digest> open =
        is_given_credentials(job) ? std::vector<Digest>() : blobs_of(named, store_.layout());
    std::ranges::sort(open);
    const auto is_open = [&](const Digest& digest) { return std::ranges::binary_search(open, digest); };
    const std::string log = read_file(folder_.path + "/log");
    ending_.log = {Content::Kind::File, store_.put_bytes(log), log.size()};
    blobs.push_back(ending_.log.digest);
    if (outcome.workspace_inputs) {
      for (const UsedInput& file : files_read(*outcome.workspace_inputs, *job.action.readable)) {
        blobs.push_back(file.content.digest);
      }
    }
    messages_.send(message_from_pod(config_.job_name), {encode(ending_), messages_.upload(blobs, is_open)});
  }

  /// The pod has the only copy of what may have taken days. A build that comes back renews its credentials.
  void upload_with_retries(std::string_view what, const std::function<void()>& upload) {
    constexpr double kPatienceSeconds = 3600;
    for (const double began = steady_seconds();;) {
      try {
        upload();
        return;
      } catch (const Error& error) {
        if (steady_seconds() > began + kPatienceSeconds) {
          throw;
        }
        if (!forget_interrupts()) {
          notice(fmt::format("the pod cannot upload {}, and tries for an hour: {}", what, error.what()));
          sleep(static_cast<unsigned>(std::clamp((steady_seconds() - began) / 4, 1.0, 60.0)));
        }
      }
    }
  }

  RemoteFolder& folder_;
  Store& store_ = folder_.store;
  PodConfig config_ = read_config();
  int rank_ =
      static_cast<int>(parse_number(environment_variable("JOB_COMPLETION_INDEX").value_or("")).value_or(0));

  std::recursive_mutex mutex_;
  Descriptor out_{dup(STDOUT_FILENO)};
  Descriptor log_ = open_file(folder_.path + "/log", O_WRONLY | O_CREAT | O_TRUNC);
  uint64_t size_ = 0;
  double last_progress_ = 0;
  Notice notice_ = [this](const std::string& text) { notice(text); };

  std::unique_ptr<CacheBackend> remote_ = CacheBackend::open(config_.cache, "/", store_.scratch());
  CacheMessages messages_{*remote_, store_, config_.key, folder_.path + "/sha256"};
  CacheMessage message_;
  PodEnd ending_{.pod = environment_variable("MLBUILD_POD").value_or("")};
  std::optional<PodCheckpoint> checkpoint_;
  std::optional<NodeGathering> nodes_;
};

}  // namespace

std::unique_ptr<Transport> make_pod_transport(RemoteFolder& folder) {
  borrow_credentials(join_path(kPodSecret, "credentials"));
  return std::make_unique<PodTransport>(folder);
}

}  // namespace mlbuild
