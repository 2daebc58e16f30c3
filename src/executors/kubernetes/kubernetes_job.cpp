#include "executors/kubernetes/kubernetes_job.h"

#include <fmt/format.h>

#include <random>
#include <set>

#include "base/encoding.h"
#include "base/path.h"
#include "os/libraries/base64.h"
#include "os/libraries/cipher.h"
#include "os/process/interrupt.h"
#include "store/shared/cloud_credentials.h"
#include "store/shared/folder_backend.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;
using State = QueueState::State;

constexpr double kRenewalSeconds = 5;
constexpr double kRetrySeconds = 60;

/// Whether a condition has held at every call for 30 s. `since` keeps when that began.
bool has_lasted(bool holds, double& since) {
  constexpr double kPatienceSeconds = 30;
  if (!holds || since == 0) {
    since = holds ? steady_seconds() : 0;
  }
  return holds && steady_seconds() > since + kPatienceSeconds;
}

std::string message_of_image(const std::string& pod) {
  return "image of " + pod;
}

/// A file of the executor's folder that is written once, and that only the user can read.
std::string read_or_make(const std::string& folder, const std::string& name, const std::string& text) {
  make_folders(folder);
  const FileLock lock = FileLock::acquire(folder + "/checkout.lock", 0, FileLock::Mode::Exclusive);
  const std::string path = join_path(folder, name);
  if (status_of(path).size != text.size()) {
    write_file(path, text, S_IRUSR | S_IWUSR);
  }
  return read_file(path);
}

}  // namespace

KubernetesContext::KubernetesContext(const ClusterContext& given)
    : site(given),
      kubectl{site.settings},
      cache(FolderBackend::folder_of(site.cache.remote, site.top).value_or(site.cache.remote)),
      volumes(volumes_of(site.settings, cache)),
      // Two laptops may have the same user and path.
      checkout([this] { return read_or_make(site.folder, "checkout", "c" + random_name()); }),
      key([this] { return read_or_make(site.folder, "key", new_cipher_key()); }),
      statuses([this] { return JobStatuses(kubectl, checkout.get()); }),
      program([this] { return ClusterProgram::provide(kubectl, site); }),
      remote([this] { return CacheBackend::open(cache, site.top, site.store.scratch()); }),
      messages(
          [this] { return CacheMessages(*remote.get(), site.store, key.get(), site.folder + "/sha256"); }) {}

KubernetesJob::KubernetesJob(KubernetesContext& cluster, const std::string& name)
    : cluster_(cluster),
      note_file_(join_path(cluster.site.folder, name)),
      note_(unseal<Note>(try_read_file(note_file_).value_or("")).value_or(Note())),
      log_(cluster.kubectl, [&site = cluster.site](const std::string& text) {
        site.notice(fmt::format("on {}: {}", site.settings.name, text));
      }) {}

void KubernetesJob::send(const CacheMessage& message, bool afresh) {
  remove(true);
  note_ = {"mlbuild-" + random_name(), afresh};
  cluster_.messages->send(message_to_pod(note_.job_name), message);
}

std::string KubernetesJob::credentials() const {
  std::string lines;
  for (const auto& [name, value] : credentials_to_lend(cluster_.cache)) {
    lines += fmt::format("{}={}\n", name, value);
  }
  return lines;
}

/// The Job comes first, so that a kill cannot leave a Secret without an owner.
void KubernetesJob::create(JobRequest request, PodConfig config) {
  const ExecutorSettings& settings = cluster_.site.settings;
  config.job_name = request.job_name = note_.job_name;
  config.cache = cluster_.cache;
  config.key = cluster_.key.get();
  config.node_token = random_name(32);
  request.checkout = cluster_.checkout.get();
  if (settings.program.empty() || !request.own_image.empty()) {
    request.program = cluster_.program.get();
  }
  lent_ = credentials();
  renew_at_ = steady_seconds() + kRenewalSeconds;
  request.volumes = request.own_image.empty() ? cluster_.volumes : Strings();
  const Json job = job_object(request, settings);
  const Json& grace = job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"];
  config.grace_seconds = grace.is_number() ? grace.get<double>() : 0;
  note_.shares_images = !config.checkpoint.empty() && !config.is_sealed && request.own_image.empty();
  replace_file(note_file_, seal(note_));
  const std::string uid =
      cluster_.kubectl.run({"create", "--filename=-", "--output=jsonpath={.metadata.uid}"},
                           "creating a Job in Kubernetes", job.dump());
  try {
    const std::string service = request.nodes > 1 ? service_object(note_.job_name, uid).dump() : "";
    cluster_.kubectl.run(
        {"create", "--validate=false", "--filename=-"}, "creating the Job's Secret",
        secret_object(note_.job_name, uid, remote_greeting() + encode(config), lent_).dump() + service);
  } catch (const Error&) {
    remove(false);
    throw;
  }
  resubmit_at_.reset();
  note_.is_submitted = true;
  replace_file(note_file_, seal(note_));
  cluster_.statuses->note_submitted(note_.job_name);
}

/// A job may outlast the credentials that it was lent.
void KubernetesJob::renew_credentials() {
  if (steady_seconds() < renew_at_) {
    return;
  }
  renew_at_ = steady_seconds() + kRenewalSeconds;
  try {
    if (const std::string now = credentials(); now != lent_) {
      cluster_.kubectl.run({"patch", "secret", note_.job_name, "--type=merge", "--patch-file=/dev/stdin"},
                           "renewing the Job's credentials",
                           Json{{"data", {{"credentials", base64_of(now)}}}}.dump());
      lent_ = now;
    }
  } catch (const Error& error) {
    cluster_.site.notice(error.what());
    renew_at_ = steady_seconds() + kRetrySeconds;
  }
}

void KubernetesJob::update_status() {
  status_ = cluster_.statuses->of(note_.job_name);
  for (const PodImage& image : status_.images) {
    if (has_seen(image.pod)) {
      continue;
    }
    note_.images.push_back(image);
    replace_file(note_file_, seal(note_));
    try {
      if (note_.shares_images) {
        cluster_.messages->send(message_of_image(image.pod), {image.id}, true);
      }
    } catch (const Error& error) {
      throw_if_interrupted();
      cluster_.site.notice(std::string("a pod's image was not noted in the shared cache: ") + error.what());
    }
  }
}

bool KubernetesJob::has_seen(const std::string& pod) const {
  return std::ranges::find(note_.images, pod, &PodImage::pod) != note_.images.end();
}

std::optional<CacheMessage> KubernetesJob::find_message(const std::string& name) {
  try {
    return cluster_.messages->find(name);
  } catch (const Error& error) {
    throw ConnectionLost(std::string("the shared cache cannot be read: ") + error.what());
  }
}

std::string KubernetesJob::image_id(const Strings& writers) {
  update_status();
  std::set<std::string> ids;
  for (const PodImage& image : note_.images) {
    ids.insert(image.id);
  }
  for (const std::string& pod : writers) {
    if (!has_seen(pod)) {
      ids.insert(find_message(message_of_image(pod)).value_or(CacheMessage()).bytes);
    }
  }
  return ids.size() == 1 ? *ids.begin() : "";
}

/// Kubernetes places pods one by one, so a Job can hold room that it cannot use. The pause is random and
/// grows, so that two such Jobs do not collide for ever.
void KubernetesJob::withdraw() {
  constexpr double kLongestPauseSeconds = 150;
  delete_objects("job,secret,service", true);
  std::random_device random;
  resubmit_at_ = steady_seconds() + std::uniform_real_distribution(1.0, 2.0)(random) * pause_seconds_;
  pause_seconds_ = std::min(2 * pause_seconds_, kLongestPauseSeconds);
  partly_placed_since_ = 0;
}

QueueState KubernetesJob::queue_state() {
  if (!note_.is_submitted) {
    return {};
  }
  if (resubmit_at_) {
    return {.state = State::Queued,
            .reason = "its Job is withdrawn for a while, as there was room for only some of its pods",
            .needs_start = steady_seconds() > *resubmit_at_};
  }
  update_status();
  const bool waits_for_room =
      status_.queue_state.state == State::Queued && status_.obstacle == JobStatus::Obstacle::None;
  if (has_lasted(waits_for_room && status_.is_partly_placed(), partly_placed_since_)) {
    withdraw();
    return {State::Queued};
  }
  if (status_.queue_state.state == State::Queued || status_.queue_state.state == State::Running) {
    renew_credentials();
  }
  log_.follow(status_.pod);
  if (!status_.exhaustion.empty() && !log_.has_ended()) {
    const std::string cause = status_.exhaustion;
    remove(true);
    throw failure(fmt::format("its pod on {} was evicted twice: {}", cluster_.site.settings.name, cause),
                  "ask for more in resources.memory, or for ephemeral-storage in the executor's `pod`");
  }
  if (has_lasted(status_.obstacle == JobStatus::Obstacle::MayPass, blocked_since_) ||
      status_.obstacle == JobStatus::Obstacle::Lasts) {
    const std::string reason = status_.queue_state.reason;
    remove(true);
    throw failure(fmt::format("its job on {} can never start: {}", cluster_.site.settings.name, reason));
  }
  return status_.queue_state;
}

const std::optional<CacheMessage>& KubernetesJob::answer() {
  if (!answer_ && note_.is_submitted && (log_.has_ended() || status_.queue_state.state == State::Gone)) {
    answer_ = find_message(message_from_pod(note_.job_name));
  }
  return answer_;
}

void KubernetesJob::delete_objects(const std::string& kinds, bool waits) const {
  cluster_.kubectl.run({"delete", kinds, note_.job_name, "--ignore-not-found",
                        waits ? "--cascade=foreground" : "--wait=false"},
                       "removing the Job " + note_.job_name);
}

void KubernetesJob::remove(bool waits) {
  if (!note_.job_name.empty()) {
    delete_objects("job,secret", waits);
  }
  remove_tree(note_file_);
  note_ = {};
  answer_.reset();
}

}  // namespace mlbuild
