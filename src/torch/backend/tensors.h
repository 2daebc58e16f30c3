#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <span>

#include "backend/backend.h"

// Moving arrays into libtorch and out of it.
namespace mlbuild::trainer {

/// A CPU tensor over the array's own bytes. It must not be written to, or outlive the array.
at::Tensor view_as_tensor(const Array& array);

Array copy_to_array(const at::Tensor& tensor);

/// Serves batches of an array's rows on a device. Bytes become floats from 0 to 1.
class BatchSource {
 public:
  /// With `reused`, the array is kept on a GPU if it fits there.
  BatchSource(Array array, at::Device device, bool reused);

  /// On the CPU, the result is overwritten by the next call. For a GPU the call does not wait, so the
  /// next batch is gathered while the last one is computed.
  at::Tensor take(std::span<const int64_t> rows);

  bool is_resident() const { return resident_.has_value(); }
  /// For a resident array, by indexes that are on the GPU too.
  at::Tensor take(const at::Tensor& rows) const;

 private:
  Array array_;
  at::Device device_;
  at::ScalarType type_;
  std::optional<at::Tensor> resident_;
  at::Tensor buffer_;
};

/// The rows of each batch, sent to the device in one copy.
std::vector<at::Tensor> rows_on(at::Device device, std::span<const Batch> batches);

/// Mirrors and shifts each image at random, as the options ask, drawing from libtorch's generator.
at::Tensor augment(at::Tensor images, const TrainingOptions& options);

}  // namespace mlbuild::trainer
