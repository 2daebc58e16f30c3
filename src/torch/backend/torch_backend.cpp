#include <ATen/Context.h>
#include <ATen/Functions.h>
#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <c10/core/AutogradState.h>
#include <fmt/ranges.h>
#include <torch/version.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "backend/autocast.h"
#include "backend/backend.h"
#include "backend/cuda_graph.h"
#include "backend/layers.h"
#include "backend/optimizer.h"
#include "backend/tensors.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

/// Runs `work`, and reports a libtorch failure without the C++ stack that its message carries.
template <typename Work>
auto without_backtrace(const Work& work) {
  try {
    return work();
  } catch (const c10::Error& error) {
    const std::string_view text = error.what_without_backtrace();
    if (const size_t end = text.find(" does not have a deterministic implementation"); end != text.npos) {
      throw Error(
          "on a GPU, {} gives other bits in each run; to allow that, set the param deterministic = false",
          text.substr(0, end));
    }
    throw Error("libtorch: {}", text);
  }
}

/// Layers, with the device and the precision in which they run.
struct PlacedLayers {
  std::unique_ptr<Layers> layers;
  Architecture architecture;
  at::Device device;
  bool bf16;

  at::Tensor forward(const at::Tensor& batch) const {
    std::optional<Autocast> autocast;
    if (bf16) {
      autocast.emplace(device, true);
    }
    const at::Tensor result = layers->forward(batch);
    const int64_t outputs = architecture.outputs;
    if (outputs > 0 && result.sizes() != at::IntArrayRef{batch.size(0), outputs}) {
      throw Error("the network turns a batch of shape {} into {}, but the data needs {}x{}",
                  fmt::join(batch.sizes().vec(), "x"), fmt::join(result.sizes().vec(), "x"), batch.size(0),
                  outputs);
    }
    return result.to(at::kFloat);
  }
};

/// Overwrites CPU `outputs` with the gradient of their mean loss, and adds them to `totals`.
void replace_by_loss_gradient(const at::Tensor& outputs, const at::Tensor& labels, EpochTotals& totals) {
  const int64_t count = outputs.size(0);
  const int64_t width = outputs.size(1);
  const float share = 1.0F / static_cast<float>(count);
  auto* values = outputs.data_ptr<float>();
  if (labels.is_floating_point()) {
    const auto* wanted = labels.data_ptr<float>();
    for (int64_t row = 0; row < count; ++row) {
      const float error = values[row] - wanted[row];
      totals.loss += error * error;
      values[row] = 2 * error * share;
    }
    return;
  }
  const auto* classes = labels.data_ptr<int64_t>();
  for (int64_t row = 0; row < count; ++row) {
    const std::span<float> logits(values + row * width, width);
    const int64_t best = std::ranges::max_element(logits) - logits.begin();
    const float largest = logits[best];
    const float margin = largest - logits[classes[row]];
    float sum = 0;
    for (float& logit : logits) {
      logit = std::exp(logit - largest);
      sum += logit;
    }
    for (float& logit : logits) {
      logit *= share / sum;
    }
    logits[classes[row]] -= share;
    totals.loss += margin + std::log(sum);
    totals.correct += best == classes[row] ? 1 : 0;
  }
}

/// Backpropagation through a perceptron on the CPU, written out. On small layers, recording and walking
/// autograd's graph costs more than the arithmetic does.
class PerceptronGradients {
 public:
  /// `parameters` has each layer's weight, and then its bias.
  explicit PerceptronGradients(const std::vector<at::Tensor>& parameters) {
    for (size_t index = 0; index < parameters.size(); index += 2) {
      const at::Tensor& weight = parameters[index];
      const at::Tensor& bias = parameters[index + 1];
      stages_.push_back(
          {weight.detach(), weight.detach().t(), bias.detach(), weight.grad(), bias.grad(), {}});
    }
  }

  /// Overwrites the parameters' gradients.
  void compute(const at::Tensor& batch, const at::Tensor& labels, EpochTotals& totals) {
    at::Tensor values = batch.flatten(1);
    for (Stage& stage : stages_) {
      stage.input = &stage == &stages_.front() ? values : values.relu_();
      values = at::addmm(stage.bias, stage.input, stage.transposed_weight);
    }
    replace_by_loss_gradient(values, labels, totals);
    for (size_t index = stages_.size(); index-- > 0;) {
      Stage& stage = stages_[index];
      at::mm_out(stage.weight_gradient, values.t(), stage.input);
      at::sum_out(stage.bias_gradient, values, at::IntArrayRef{0});
      if (index > 0) {
        values = at::threshold_backward(values.mm(stage.weight), stage.input, 0);
      }
      stage.input.reset();
    }
  }

 private:
  struct Stage {
    at::Tensor weight;
    at::Tensor transposed_weight;
    at::Tensor bias;
    at::Tensor weight_gradient;
    at::Tensor bias_gradient;
    at::Tensor input;
  };

  std::vector<Stage> stages_;
};

class TorchTraining : public Training {
 public:
  TorchTraining(const PlacedLayers& network, const Samples& samples, const TrainingOptions& options)
      : network_(network),
        options_(options),
        optimizer_(network.layers->parameters(), options),
        inputs_(samples.inputs, network.device, /*reused=*/true),
        labels_(samples.labels, network.device, /*reused=*/true) {}

  EpochTotals run_epoch(std::span<const Batch> batches, uint64_t seed) override {
    return without_backtrace([&] {
      at::manual_seed(seed);
      network_.layers->set_training(true);
      const bool is_perceptron = network_.architecture.model == "mlp" && network_.architecture.dropout == 0;
      if (is_perceptron && network_.device.is_cpu() && !network_.bf16) {
        return run_perceptron(PerceptronGradients(network_.layers->parameters()), batches);
      }
      return run_autograd(batches);
    });
  }

  NamedArrays optimizer_state() const override { return optimizer_.state(); }
  void restore_optimizer(const NamedArrays& state) override { optimizer_.restore(state); }

 private:
  EpochTotals run_perceptron(PerceptronGradients gradients, std::span<const Batch> batches) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    EpochTotals totals;
    for (const Batch& batch : batches) {
      gradients.compute(augment(inputs_.take(batch.rows), options_), labels_.take(batch.rows), totals);
      optimizer_.step(batch.learning_rate);
    }
    return totals;
  }

  EpochTotals run_autograd(std::span<const Batch> batches) {
    loss_sum_.zero_();
    correct_.zero_();
    const bool is_resident = inputs_.is_resident() && labels_.is_resident();
    const std::vector<at::Tensor> rows =
        is_resident ? rows_on(network_.device, batches) : std::vector<at::Tensor>();
    for (size_t index = 0; index < batches.size(); ++index) {
      if (is_resident) {
        backpropagate_resident(rows[index], index == 0 && index + 1 < batches.size());
      } else {
        backpropagate(inputs_.take(batches[index].rows), labels_.take(batches[index].rows));
      }
      const at::NoGradGuard no_gradients;
      optimizer_.step(batches[index].learning_rate);
    }
    return {loss_sum_.item<double>(), correct_.item<int64_t>()};
  }

  /// An epoch's first batch is also captured as a CUDA graph, which the later ones of its size replay. One
  /// graph would not do for all epochs: cuDNN's recurrent layers move their random state at each new seed.
  void backpropagate_resident(const at::Tensor& rows, bool is_first) {
    if (!is_first && replay_ && rows.sizes() == captured_rows_.sizes()) {
      captured_rows_.copy_(rows);
      replay_();
      return;
    }
    backpropagate(inputs_.take(rows), labels_.take(rows));
    // A network in C++ may decide things on the CPU for each batch, which a CUDA graph would not repeat.
    if (is_first && network_.architecture.model != "module" && (replay_ || !captured_rows_.defined())) {
      captured_rows_ = rows.clone();
      replay_ =
          capture_graph([&] { backpropagate(inputs_.take(captured_rows_), labels_.take(captured_rows_)); });
    }
  }

  /// Overwrites the parameters' gradients, and adds to the epoch's sums.
  void backpropagate(const at::Tensor& inputs, const at::Tensor& labels) {
    const at::Tensor outputs = network_.forward(augment(inputs, options_));
    const bool is_regression = labels.is_floating_point();
    const at::Tensor loss =
        is_regression ? at::mse_loss(outputs.squeeze(1), labels) : at::cross_entropy_loss(outputs, labels);
    optimizer_.clear_gradients();
    loss.backward();

    const at::NoGradGuard no_gradients;
    loss_sum_.add_(loss, labels.size(0));
    if (!is_regression) {
      correct_.add_((outputs.argmax(1) == labels).sum());
    }
  }

  const PlacedLayers& network_;
  TrainingOptions options_;
  Optimizer optimizer_;
  BatchSource inputs_;
  BatchSource labels_;
  // The sums stay on the device: reading one would make each batch wait for the last.
  at::Tensor loss_sum_ = at::zeros({}, at::device(network_.device).dtype(at::kDouble));
  at::Tensor correct_ = at::zeros({}, at::device(network_.device).dtype(at::kLong));
  at::Tensor captured_rows_;
  std::function<void()> replay_;
};

class TorchNetwork : public Network {
 public:
  explicit TorchNetwork(PlacedLayers network) : network_(std::move(network)) {}

  NamedArrays weights() const override {
    NamedArrays weights;
    for (const auto& [name, tensor] : network_.layers->state()) {
      weights[name] = copy_to_array(tensor);
    }
    return weights;
  }

  void assign(const NamedArrays& weights) override {
    const at::NoGradGuard no_gradients;
    network_.layers->set_training(true);
    const auto tensors = network_.layers->state();
    for (const auto& [name, array] : weights) {
      tensors.at(name).copy_(view_as_tensor(array));
    }
  }

  Array outputs(const Array& inputs, std::span<const int64_t> rows) override {
    return without_backtrace([&] {
      const at::NoGradGuard no_gradients;
      const at::AutoDispatchBelowADInplaceOrView below_autograd;
      network_.layers->set_training(false);
      BatchSource source(inputs, network_.device, /*reused=*/false);
      const size_t batch_size = evaluation_batch_size(inputs);
      std::vector<at::Tensor> results;
      for (size_t start = 0; start < rows.size(); start += batch_size) {
        const at::Tensor batch = source.take(rows.subspan(start, std::min(batch_size, rows.size() - start)));
        if (rows.size() <= batch_size) {
          return copy_to_array(network_.forward(batch));
        }
        // The result could be a view of the batch, whose memory is used again.
        results.push_back(network_.forward(batch).clone());
      }
      return copy_to_array(results.empty() ? at::empty({0, network_.architecture.outputs})
                                           : at::cat(results));
    });
  }

  std::vector<Array> call(const std::vector<Array>& inputs) override {
    return without_backtrace([&] {
      const at::NoGradGuard no_gradients;
      const at::AutoDispatchBelowADInplaceOrView below_autograd;
      network_.layers->set_training(false);
      std::vector<at::Tensor> tensors(inputs.size());
      std::ranges::transform(inputs, tensors.begin(), [&](const Array& input) {
        return view_as_tensor(input).to(network_.device).clone();
      });
      std::vector<Array> outputs;
      std::ranges::transform(network_.layers->call(tensors), std::back_inserter(outputs), copy_to_array);
      return outputs;
    });
  }

  std::unique_ptr<Training> start_training(const Samples& samples, const TrainingOptions& options) override {
    return without_backtrace([&] { return std::make_unique<TorchTraining>(network_, samples, options); });
  }

 private:
  /// A CPU is fastest on batches that stay in its cache, and a GPU on large ones. Under 16 samples,
  /// libtorch gives some convolutions a slower kernel.
  size_t evaluation_batch_size(const Array& inputs) const {
    const int64_t values = network_.device.is_cuda() ? 1 << 23 : 1 << 17;
    return std::clamp<int64_t>(values / element_count(inputs.row_shape()), 16, 1024);
  }

  PlacedLayers network_;
};

at::Device prepare_device(const Compute& compute) {
  at::set_num_threads(compute.threads);
  // By default cuDNN rounds the inputs of 32-bit convolutions to TF32, which keeps 10 bits of 23.
  at::globalContext().setAllowTF32CuDNN(false);
  at::globalContext().setAllowTF32CuBLAS(false);
  if (!compute.cuda) {
    return at::kCPU;
  }
  if (compute.deterministic) {
    // cuBLAS is repeatable only with a fixed workspace, and reads this when it starts.
    ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*overwrite=*/0);
  }
  if (!at::hasCUDA()) {
    throw Error(
        "the step was given a GPU, but libtorch {} finds none: it is a CPU-only build, or the driver is "
        "missing or too old; set resources.gpus = 0 to use the CPU",
        TORCH_VERSION);
  }
  at::globalContext().setDeterministicAlgorithms(compute.deterministic, /*warn_only=*/false);
#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 202
  // That mode would also launch a kernel to fill each new tensor, which nothing reads before writing it.
  at::globalContext().setDeterministicFillUninitializedMemory(false);
#endif
  at::globalContext().setDeterministicCuDNN(compute.deterministic);
  at::globalContext().setBenchmarkCuDNN(!compute.deterministic);
#if TORCH_VERSION_MAJOR >= 2
  // With one GPU, autograd's thread for it would only add two wake-ups to each batch.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
#endif
  use_capturable_stream();
  return {at::kCUDA, 0};
}

}  // namespace

void mlbuild_create_network(const Architecture& architecture, const Compute& compute,
                            std::optional<uint64_t> seed, std::unique_ptr<Network>& result) {
  result = without_backtrace([&] {
    const at::Device device = prepare_device(compute);
    at::manual_seed(seed.value_or(0));
    PlacedLayers network{architecture.exported ? make_exported_layers(*architecture.exported, device, seed)
                                               : make_module_layers(architecture, device),
                         architecture, device, compute.bf16};
    network.architecture.exported.reset();
    return std::make_unique<TorchNetwork>(std::move(network));
  });
}

}  // namespace mlbuild::trainer
