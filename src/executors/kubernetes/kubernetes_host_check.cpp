#include "executors/kubernetes/kubernetes_host_check.h"

#include <fmt/format.h>

#include "action/unknown_in_dry_run.h"
#include "base/encoding.h"
#include "base/path.h"
#include "base/units.h"
#include "executors/remote/program_copy.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;
using Verb = RemoteRequest::Verb;

/// No machine has such a file, so the result holds nowhere else.
constexpr std::string_view kImageInput = "/.image/";
/// Nor such a one, and this holds nowhere at all.
constexpr std::string_view kVolumeInput = "/.volume";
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

std::string unwatched_volume(std::string_view place) {
  return fmt::format("it could not be watched, and may have read the volume at {}", printable(place));
}

}  // namespace

KubernetesHostCheck::KubernetesHostCheck(KubernetesContext& cluster)
    : cluster_(cluster),
      is_sealed_(has_sealed_image(cluster)),
      settings_([&settings = cluster.site.settings] {
        const Json pod = Json::parse(settings.pod);
        Strings parts{settings.image, settings.setup, settings.program};
        for (const Json& container : list_at(pod, "/containers")) {
          parts.push_back(list_at(container, "/env").empty() ? "" : container["env"].dump());
        }
        std::erase(parts, "");
        return Digest::of(encode(parts));
      }()),
      known_(cluster.site.folder, settings_) {}

ObservedInput KubernetesHostCheck::whole_image(const std::string& id) const {
  return {ObservedInput::Kind::File, std::string(kImageInput) + cluster_.site.settings.image, "",
          Digest::of(encode(settings_) + id)};
}

void KubernetesHostCheck::mark_host_inputs_valid(PodEnd& ending, KubernetesJob& job) const {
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

std::optional<Trainer> KubernetesHostCheck::trainer() {
  const std::lock_guard lock(mutex_);
  const std::string note =
      fmt::format("{}/capacity-{}", cluster_.site.folder,
                  Digest::of(encode(settings_) + encode(ProgramCopy::get().digest())).hex());
  if (!capacity_ && (is_sealed_ || cluster_.site.dry_run)) {
    capacity_ = unseal<RemoteCapacity>(try_read_file(note).value_or(""));
  }
  if (!capacity_) {
    ask_a_pod("");
  }
  replace_file(note, seal(capacity_.value()));
  return capacity_.value().trainer;
}

Strings KubernetesHostCheck::host_differences(const std::string& set) {
  const ObservedInput first = decode<ObservedInputs>(set).value()[0];
  if (is_within(first.name, kVolumeInput)) {
    return {unwatched_volume(first.name.substr(kVolumeInput.size()))};
  }
  if (first.name.starts_with(kImageInput)) {
    return whole_image_differences(first, set);
  }
  const std::lock_guard lock(mutex_);
  if (known_.held(set) && (cluster_.site.dry_run || (is_sealed_ && !used_a_gpu(set)))) {
    return {};
  }
  if (!differences_.contains(Digest::of(set))) {
    ask_a_pod(set);
  }
  const Strings& differences = differences_.at(Digest::of(set));
  known_.note(set, differences.empty());
  return differences;
}

Strings KubernetesHostCheck::whole_image_differences(const ObservedInput& used, const std::string& set) {
  const std::string changed = "the image or its set-up changed";
  const ObservedInput by_name = whole_image("");
  if (used == by_name && cluster_.volumes.empty()) {
    return is_sealed_ ? Strings() : Strings{kUnknownImage};
  }
  if (is_sealed_ || used.name != by_name.name || !cluster_.volumes.empty()) {
    return {changed};
  }
  const std::lock_guard lock(mutex_);
  if (cluster_.site.dry_run && known_.held(set)) {
    return {};
  }
  if (!image_id_) {
    ask_a_pod("");
  }
  const bool holds = used == whole_image(image_id_.value());
  known_.note(set, holds);
  return holds ? Strings() : Strings{changed};
}

/// It is asked all that the build may come to want of it.
void KubernetesHostCheck::ask_a_pod(const std::string& set) {
  const ClusterContext& site = cluster_.site;
  if (site.dry_run) {
    throw UnknownInDryRun("only a pod of " + site.settings.name + " can tell, and -n starts none");
  }
  const bool with_gpu = used_a_gpu(set);
  Strings sets = known_.all();
  std::erase_if(sets, [&](const std::string& other) { return used_a_gpu(other) != with_gpu; });
  if (!set.empty()) {
    sets.push_back(set);
  }
  sort_unique(sets);
  Strings questions;
  for (const std::string& each : sets) {
    questions.push_back(encode(RemoteRequest{Verb::CheckHost, "", each}));
  }
  questions.push_back(encode(RemoteRequest{Verb::Capacity}));

  KubernetesJob job(cluster_, "check-" + random_name());
  job.send({encode(questions)}, true);
  job.create({.target = "what the image has installed", .gpus = with_gpu ? 1 : 0}, {.only_asks = true});
  Strings answers;
  try {
    answers = await_answers(job);
    image_id_ = job.image_id();
  } catch (const Error&) {
    job.remove(true);
    throw;
  }
  job.remove(false);
  for (size_t i = 0; i < sets.size(); ++i) {
    differences_[Digest::of(sets[i])] = decode<Strings>(answers.at(i)).value();
  }
  capacity_ = decode<RemoteCapacity>(answers.back()).value();
}

Strings KubernetesHostCheck::await_answers(KubernetesJob& job) {
  const ExecutorSettings& settings = cluster_.site.settings;
  const std::string what = "the pod that checks what the image of " + settings.name + " has installed";
  std::string told;
  for (const double began = steady_seconds();; interruptible_sleep(0.05)) {
    const QueueState queue_state = job.queue_state();
    if (const std::optional<CacheMessage>& message = job.answer()) {
      Strings answers = decode<Strings>(message->bytes).value();
      for (std::string& bytes : answers) {
        const RemoteAnswer answer = decode<RemoteAnswer>(bytes).value();
        bytes = answer.error.empty() ? answer.bytes : throw failure(what + " failed: " + answer.error);
      }
      return answers;
    }
    if (queue_state.state == QueueState::State::Gone) {
      throw failure(fmt::format("{} gave no answer: {}", what, queue_state.reason));
    }
    if (steady_seconds() > began + settings.check_timeout) {
      throw failure(fmt::format("{} has not answered in {}. {}", what, duration_text(settings.check_timeout),
                                queue_state.reason),
                    "raise the executor's `check_timeout`, or name its image by a digest");
    }
    if (!queue_state.reason.empty() && std::exchange(told, queue_state.reason) != queue_state.reason) {
      cluster_.site.notice("to see what the image has installed, " + queue_state.reason);
    }
  }
}

}  // namespace mlbuild
