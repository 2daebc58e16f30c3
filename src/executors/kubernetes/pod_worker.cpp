#include "executors/kubernetes/pod_worker.h"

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
#include "executors/remote/remote_server.h"
#include "executors/remote/remote_worker.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "store/shared/cloud_credentials.h"

namespace mlbuild {
namespace {

constexpr int kTerminated = 128 + SIGTERM;

/// Writes what happens to the container's log.
class PodListener : public JobListener {
 public:
  explicit PodListener(const std::string& log) : log_(open_file(log, O_WRONLY | O_CREAT | O_TRUNC)) {}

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

  void say(std::string_view word, std::string_view bytes) {
    std::string line = fmt::format("{}{}", word, kPodLineMark);
    for (const unsigned char byte : bytes) {
      line += byte < ' ' || byte > '~' || byte == '%' ? fmt::format("%{:02X}", byte)
                                                      : std::string(1, static_cast<char>(byte));
    }
    const std::lock_guard lock(mutex_);
    write_all(out_, line + "\n", "standard output");
  }

 private:
  std::recursive_mutex mutex_;
  Descriptor out_{dup(STDOUT_FILENO)};
  Descriptor log_;
  uint64_t size_ = 0;
  double last_progress_ = 0;
};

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

class Pod {
 public:
  Pod(Spawner& spawner, PodConfig config)
      : config_(std::move(config)),
        folder_(prepare_remote_folder(join_path(kPodWork, "worker"))),
        variables_(with_secrets(config_.secrets)),
        listener_(folder_ + "/log"),
        notice_([this](const std::string& text) { listener_.notice(text); }),
        digests_(folder_ + "/file-digests"),
        store_(folder_ + "/store", digests_),
        remote_(CacheBackend::open(config_.cache, "/", store_.scratch())),
        messages_(*remote_, store_, config_.key, folder_ + "/sha256", notice_),
        worker_(spawner, store_, variables_, folder_,
                {.top = folder_, .notice = notice_, .own_image = variables_of_image()}) {}

  int run() {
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
    // It may replace a pod that was evicted as it ended.
    if (has_ended()) {
      return 0;
    }
    if (config_.only_asks) {
      answer(*message);
      return 0;
    }
    job_ = decode<Job>(message->bytes).value();
    job_.credentials = config_.credentials;
    job_.derive_key();
    job_.is_remote = job_.is_in_pod = true;
    if (job_.action.checkpoint) {
      job_.grace_seconds = std::max(job_.grace_seconds, config_.grace_seconds / 2);
    }
    job_.log_path = store_.scratch_path();
    const int rank =
        static_cast<int>(parse_number(variables_.find("JOB_COMPLETION_INDEX").value_or("")).value_or(0));
    return rank > 0 ? follow(*message, rank) : lead(*message);
  }

 private:
  bool has_ended() { return messages_.find(message_from_pod(config_.job_name)).has_value(); }

  void answer(const CacheMessage& message) {
    RemoteServer server(folder_, "");
    PodAnswers pod{.capacity = local_capacity()};
    const Strings sets = decode<Strings>(message.bytes).value();
    for (const std::string& set : sets) {
      pod.answers.push_back(server.answer({RemoteRequest::Verb::CheckHost, "", set}));
    }
    messages_.send(message_from_pod(config_.job_name), {encode(pod)});
    listener_.say(kPodEndWord, "");
  }

  void prepare(const CacheMessage& message) {
    messages_.download(message.blobs);
    job_.gpus = take_gpus(job_.action.gpus, folder_, variables_, gpu_locks_);
  }

  int follow(const CacheMessage& message, int rank) {
    prepare(message);
    const LeaderAddress leader{fmt::format("{0}-0.{0}", config_.job_name), kPodLeaderPort,
                               config_.node_token};
    for (int tries = 1; !join_nodes(job_, rank, leader, worker_); ++tries) {
      interruptible_sleep(0.5);
      if (tries % 20 == 0 && has_ended()) {
        break;
      }
    }
    return 0;
  }

  int lead(const CacheMessage& message) {
    PodEnd ending{.pod = variables_.find("MLBUILD_POD").value_or("")};
    ending.writers = {ending.pod};
    Outcome& outcome = ending.end.outcome;
    std::optional<PodCheckpoint> checkpoint;
    std::optional<NodeGathering> nodes;
    try {
      prepare(message);
      if (job_.action.checkpoint && job_.purpose != Job::Purpose::Repeat) {
        checkpoint.emplace(job_, config_, ending.pod, *remote_, messages_, store_, notice_);
        ending.writers = checkpoint->writers();
      }
      if (job_.action.nodes > 1) {
        nodes.emplace(kPodLeaderPort, config_.node_token, true);
      }
      const auto run = [&] {
        return nodes ? nodes->run(job_, listener_, worker_, [] {}) : worker_.run(job_, listener_);
      };
      run_and_store(job_, store_, run, ending.end);
    } catch (const Error& error) {
      ending.lacked_input = dynamic_cast<const BlobLost*>(&error) != nullptr;
      outcome.fail(error);
    }
    outcome.facts.insert(outcome.facts.end(), config_.facts.begin(), config_.facts.end());
    if (checkpoint) {
      checkpoint->stop();
    }
    // What is left of the pod's grace period is for the uploads.
    const bool is_evicted = forget_interrupts() && !outcome.succeeded();
    if (checkpoint && !outcome.succeeded()) {
      upload_with_retries("its checkpoint", [&] { checkpoint->save(); });
    }
    if (is_evicted) {
      return kTerminated;
    }
    upload_with_retries("its outputs", [&] { send(ending); });
    if (checkpoint && outcome.succeeded()) {
      upload_with_retries("its checkpoint", [&] { checkpoint->retire(); });
    }
    if (nodes) {
      nodes->dismiss();
    }
    listener_.say(kPodEndWord, "");
    return 0;
  }

  void send(PodEnd& ending) {
    const Outcome& outcome = ending.end.outcome;
    std::vector<Digest> blobs = blobs_of(
        {.result = {.outputs = outcome.outputs}, .checkpoint = ending.end.leftovers}, store_.layout());
    std::vector<Digest> open = is_given_credentials(job_)
                                   ? std::vector<Digest>()
                                   : blobs_of({.result = {.outputs = outcome.outputs}}, store_.layout());
    std::ranges::sort(open);
    const auto is_open = [&](const Digest& digest) { return std::ranges::binary_search(open, digest); };
    const std::string log = read_file(folder_ + "/log");
    ending.log = {Content::Kind::File, store_.put_bytes(log), log.size()};
    blobs.push_back(ending.log.digest);
    if (outcome.workspace_inputs) {
      for (const UsedInput& file : files_read(*outcome.workspace_inputs, *job_.action.readable)) {
        blobs.push_back(file.content.digest);
      }
    }
    messages_.send(message_from_pod(config_.job_name), {encode(ending), messages_.upload(blobs, is_open)});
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
          notice_(fmt::format("the pod cannot upload {}, and tries for an hour: {}", what, error.what()));
          sleep(static_cast<unsigned>(std::clamp((steady_seconds() - began) / 4, 1.0, 60.0)));
        }
      }
    }
  }

  PodConfig config_;
  std::string folder_;
  Variables variables_;
  PodListener listener_;
  Notice notice_;
  FileDigests digests_;
  Store store_;
  std::unique_ptr<CacheBackend> remote_;
  CacheMessages messages_;
  Worker worker_;
  Job job_;
  std::vector<FileLock> gpu_locks_;
};

}  // namespace

int run_pod(Spawner& spawner) {
  catch_interrupts();
  borrow_credentials(join_path(kPodSecret, "credentials"));
  return Pod(spawner, read_config()).run();
}

}  // namespace mlbuild
