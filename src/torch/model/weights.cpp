#include "model/weights.h"

#include "data/safetensors.h"
#include "model/model.h"
#include "step/context.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

/// "fc." for a ResNet; otherwise the highest of "fc1.", "fc2." and so on.
std::string last_layer_prefix(const NamedArrays& tensors) {
  std::string prefix = "fc.";
  for (int number = 1; tensors.contains(fmt::format("fc{}.weight", number)); ++number) {
    prefix = fmt::format("fc{}.", number);
  }
  return prefix;
}

void check_fit(const NamedArrays& wanted, const NamedArrays& weights, std::string_view place) {
  for (const auto& [name, tensor] : wanted) {
    const auto found = weights.find(name);
    // Older checkpoints lack batch norm's counter, which no computation here uses.
    if (found == weights.end() && !name.ends_with("num_batches_tracked")) {
      throw Error("{}: there is no tensor {}; the weights are for another network", place, name);
    }
    if (found != weights.end() && found->second.shape != tensor.shape) {
      throw Error("{}: tensor {} has shape {}, but the network needs {}; the weights are for another network",
                  place, name, describe(found->second.shape), describe(tensor.shape));
    }
  }
  for (const auto& [name, tensor] : weights) {
    if (!wanted.contains(name)) {
      throw Error("{}: the network has no tensor {}; the weights are for another network", place, name);
    }
  }
}

}  // namespace

void assign_all(Network& network, const NamedArrays& weights, std::string_view place) {
  check_fit(network.weights(), weights, place);
  network.assign(weights);
}

void load_pretrained(Network& network, const fs::path& path) {
  NamedArrays weights = fs::is_directory(path) ? read_model(path).weights : read_safetensors(path).arrays;
  NamedArrays wanted = network.weights();

  const std::string head = last_layer_prefix(wanted);
  const auto head_shape = [&](const NamedArrays& tensors) {
    const auto found = tensors.find(head + "weight");
    return found == tensors.end() ? Shape{} : found->second.shape;
  };
  // A network of one layer would take nothing from the file, so there a mismatch stays an error.
  const bool has_body = under_prefix(wanted, head).size() < wanted.size();
  if (has_body && head_shape(wanted) != head_shape(weights)) {
    const auto in_head = [&](const auto& item) { return item.first.starts_with(head); };
    if (std::erase_if(wanted, in_head) > 0) {
      log_line(fmt::format("the last layer ({}weight) starts afresh, to fit this data", head));
    }
    std::erase_if(weights, in_head);
  }
  check_fit(wanted, weights, fmt::format("input weights ({})", display_name(path)));
  network.assign(weights);
}

}  // namespace mlbuild::trainer
