#include "executors/kubernetes/kubernetes_image.h"

#include <fmt/format.h>

#include "base/encoding.h"
#include "base/path.h"
#include "executors/remote/program_copy.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

/// No machine has such a file, so the result holds nowhere else.
constexpr std::string_view kImageInput = "/.image/";
/// Nor such a one, and this holds nowhere at all.
constexpr std::string_view kVolumeInput = "/.volume";
constexpr const char* kChangedImage = "the image or its set-up changed";
constexpr const char* kUnknownImage =
    "it could not be watched, and its pods were not seen to run in one image";

/// A pod has the driver only if it has a GPU.
bool used_a_gpu(const std::string& set) {
  return std::ranges::any_of(
      decode<ObservedInputs>(set).value_or(ObservedInputs()),
      [](const ObservedInput& input) { return input.state && contains(input.name, "/libcuda.so"); });
}

bool has_sealed_image(const KubernetesContext& cluster) {
  const ExecutorSettings& settings = cluster.site.settings;
  const Json containers = list_at(Json::parse(settings.pod), "/containers");
  return contains(settings.image, "@sha256:") && cluster.volumes.empty() &&
         std::none_of(containers.begin(), containers.end(),
                      [](const Json& container) { return container.contains("image"); });
}

/// Of all that decides what a pod finds in the image.
Digest digest_of_choice(const ExecutorSettings& settings) {
  Strings parts{settings.image, settings.setup, settings.program};
  for (const Json& container : list_at(Json::parse(settings.pod), "/containers")) {
    parts.push_back(list_at(container, "/env").empty() ? "" : container["env"].dump());
  }
  std::erase(parts, "");
  return Digest::of(encode(parts));
}

std::string unwatched_volume(std::string_view place) {
  return fmt::format("it could not be watched, and may have read the volume at {}", printable(place));
}

}  // namespace

KubernetesImage::KubernetesImage(KubernetesContext& cluster)
    : HostCheck(cluster.site, digest_of_choice(cluster.site.settings)),
      cluster_(cluster),
      is_sealed_(has_sealed_image(cluster)),
      settings_(digest_of_choice(cluster.site.settings)) {}

KubernetesImage::~KubernetesImage() {
  try {
    if (job_) {
      job_->remove(true);
    }
  } catch (const Error& error) {
    site_.notice(error.what());
  }
}

ObservedInput KubernetesImage::whole_image(const std::string& id) const {
  return {ObservedInput::Kind::File, std::string(kImageInput) + site_.settings.image, "",
          Digest::of(encode(settings_) + id)};
}

void KubernetesImage::mark_host_inputs_valid(PodEnd& ending, KubernetesJob& job) const {
  Outcome& outcome = ending.end.outcome;
  if (outcome.observed || !outcome.host_inputs) {
    return;
  }
  const std::string id = is_sealed_ ? "" : job.image_id(ending.writers);
  ObservedInput input = whole_image(id);
  const auto warn = [&](const std::string& cause) {
    outcome.warnings.push_back(cause + ", so its result will not be reused");
  };
  if (!cluster_.volumes.empty()) {
    input.name = std::string(kVolumeInput) + cluster_.volumes[0];
    warn(unwatched_volume(cluster_.volumes[0]));
  } else if (!is_sealed_ && id.empty()) {
    warn(kUnknownImage);
  }
  outcome.host_inputs = std::make_shared<const ObservedInputs>(ObservedInputs{input});
  outcome.observed = true;
}

std::optional<Trainer> KubernetesImage::trainer() {
  const std::lock_guard lock(mutex_);
  const std::string note = fmt::format("{}/capacity-{}", site_.folder,
                                       Digest::of(encode(settings_) + encode(program_digest())).hex());
  if (!capacity_ && (is_sealed_ || site_.dry_run)) {
    capacity_ = unseal<RemoteCapacity>(try_read_file(note).value_or(""));
  }
  if (!capacity_) {
    answer(encode(ObservedInputs()));  // Every pod tells its capacity too.
  }
  replace_file(note, seal(capacity_.value()));
  return capacity_.value().trainer;
}

Strings KubernetesImage::host_differences(const std::string& set) {
  const ObservedInput first = decode<ObservedInputs>(set).value()[0];
  if (is_within(first.name, kVolumeInput)) {
    return {unwatched_volume(first.name.substr(kVolumeInput.size()))};
  }
  if (first.name.starts_with(kImageInput)) {
    const ObservedInput by_name = whole_image("");
    if (first == by_name && cluster_.volumes.empty()) {
      return is_sealed_ ? Strings() : Strings{kUnknownImage};
    }
    if (is_sealed_ || first.name != by_name.name || !cluster_.volumes.empty()) {
      return {kChangedImage};
    }
  }
  if (is_sealed_ && known_.held(set) && !used_a_gpu(set)) {
    return {};
  }
  const std::lock_guard lock(mutex_);
  return differences(set);
}

bool KubernetesImage::can_ask_together(const std::string& set, const std::string& other) {
  return used_a_gpu(set) == used_a_gpu(other);
}

void KubernetesImage::ask(const Strings& sets) {
  job_.emplace(cluster_, name_);  // Sending removes any earlier Job of that name.
  asked_ = sets;
  job_->send({encode(sets)}, true);
  job_->create({.target = "what the image has installed", .gpus = used_a_gpu(sets[0]) ? 1 : 0},
               {.only_asks = true});
}

HostCheck::Status KubernetesImage::poll() {
  const QueueState queue_state = job_->queue_state();
  const std::optional<CacheMessage>& message = job_->answer();
  if (!message) {
    return {queue_state};
  }
  PodAnswers pod = decode<PodAnswers>(message->bytes).value();
  capacity_ = pod.capacity;
  // Only Kubernetes knows which image the tag stands for.
  const ObservedInput image = whole_image(job_->image_id());
  for (size_t i = 0; i < asked_.size(); ++i) {
    const ObservedInputs inputs = decode<ObservedInputs>(asked_[i]).value_or(ObservedInputs());
    if (!inputs.empty() && inputs[0].name.starts_with(kImageInput)) {
      const Strings differences = inputs[0] == image ? Strings() : Strings{kChangedImage};
      pod.answers.at(i) = encode(RemoteAnswer{encode(differences)});
    }
  }
  job_->remove(false);
  return {queue_state, pod.answers};
}

}  // namespace mlbuild
