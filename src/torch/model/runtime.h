#pragma once

#include <memory>

#include "backend/backend.h"
#include "model/model.h"
#include "step/params.h"

// Making networks that can run. The first call of any of these loads libtorch.
namespace mlbuild::trainer {

/// Reads and optimizes a .pt2 file. This one needs no libtorch.
std::shared_ptr<const ExportedNetwork> load_exported(const fs::path& path);

/// A network whose first weights come from `seed`. Without one, they are still to be assigned; but an
/// exported network then has those of its archive, as it does with a seed of 0.
std::unique_ptr<Network> create_network(Architecture architecture, const Compute& compute,
                                        std::optional<uint64_t> seed = {});

/// The threads and the device that the step was given, and its params `precision` and `deterministic`.
Compute step_compute(const Params& params);

/// A ResNet without its last layer, for images of `image_shape`. Its weights are still to be assigned.
std::unique_ptr<Network> create_backbone(const std::string& model, const Shape& image_shape,
                                         const Compute& compute);

/// A trained model, ready to run.
class Predictor {
 public:
  Predictor(const Model& model, const Compute& compute);

  /// The outputs for preprocessed samples or, if the model has a backbone, for its features.
  Array outputs(const Array& inputs);

 private:
  std::unique_ptr<Network> backbone_;
  std::unique_ptr<Network> network_;
};

}  // namespace mlbuild::trainer
