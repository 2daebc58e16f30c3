#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/array.h"
#include "data/dataset.h"
#include "graph/archive.h"

// All that the trainer asks of libtorch. The implementation is a shared library, loaded on demand,
// so that steps which only prepare data start at once. Nothing here is thread-safe.
namespace mlbuild::trainer {

/// ImageNet's channel statistics, by which the ResNets normalise their input.
inline constexpr std::array<double, 3> kResNetMean = {0.485, 0.456, 0.406};
inline constexpr std::array<double, 3> kResNetDeviation = {0.229, 0.224, 0.225};

struct Architecture {
  /// "mlp", "cnn", "resnet18", "resnet50", or for the user's own network "module" or "exported".
  std::string model;
  Shape input_shape;
  /// With 0, a ResNet has no last layer and gives its pooled features.
  int64_t outputs = 0;
  std::vector<int64_t> hidden;
  std::vector<int64_t> channels;
  double dropout = 0;
  /// The shared library of a "module", or the archive of an "exported" network.
  std::string module_path;
  /// The graphs. A "module" has none, and `create_network` makes those of a built-in one.
  std::shared_ptr<const ExportedNetwork> exported{};

  bool is_resnet() const { return model.starts_with("resnet"); }
};

struct Compute {
  int threads = 1;
  bool cuda = false;
  bool deterministic = true;
  bool bf16 = false;
};

struct TrainingOptions {
  /// "sgd", "adam" or "adamw".
  std::string optimizer;
  double momentum = 0;
  double weight_decay = 0;
  bool flip = false;
  /// The most pixels by which an image is shifted.
  int64_t crop_padding = 0;
};

struct Batch {
  std::span<const int64_t> rows;
  double learning_rate = 0;
};

/// Sums over an epoch's samples, each taken before the update that it caused.
struct EpochTotals {
  double loss = 0;
  int64_t correct = 0;
};

/// Trains one network on one set of samples. The loss is cross-entropy, or squared error for float labels.
class Training {
 public:
  virtual ~Training() = default;

  /// All of an epoch's randomness comes from `seed`.
  virtual EpochTotals run_epoch(std::span<const Batch> batches, uint64_t seed) = 0;
  virtual NamedArrays optimizer_state() const = 0;
  virtual void restore_optimizer(const NamedArrays& state) = 0;
};

class Network {
 public:
  virtual ~Network() = default;

  /// A copy of the parameters and buffers, with PyTorch's names and shapes.
  virtual NamedArrays weights() const = 0;
  /// Replaces the named tensors, which must exist and have the same shapes.
  virtual void assign(const NamedArrays& weights) = 0;
  /// Floats by row and output, computed in evaluation mode.
  virtual Array outputs(const Array& inputs, std::span<const int64_t> rows) = 0;
  /// Its outputs in evaluation mode, for inputs that are passed as they are.
  virtual std::vector<Array> call(const std::vector<Array>& inputs) = 0;
  /// The network must outlive the result.
  virtual std::unique_ptr<Training> start_training(const Samples& samples,
                                                   const TrainingOptions& options) = 0;
};

/// The shared library's only entry point. It makes a network whose first weights come from `seed`.
extern "C" [[gnu::visibility("default")]] void mlbuild_create_network(const Architecture& architecture,
                                                                      const Compute& compute,
                                                                      std::optional<uint64_t> seed,
                                                                      std::unique_ptr<Network>& result);

}  // namespace mlbuild::trainer
