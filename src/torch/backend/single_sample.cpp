#include "backend/single_sample.h"

#include <ATen/Functions.h>
#include <ATen/TensorIterator.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>

namespace mlbuild::trainer {
namespace {

enum Place : uint8_t { kInput, kWeight, kBias, kStride, kPadding, kDilation, kGroups };

bool is_dense(const c10::IValue& value, int64_t axes) {
  return value.isTensor() && value.toTensor().dim() == axes && value.toTensor().is_cpu() &&
         value.toTensor().scalar_type() == at::kFloat && value.toTensor().numel() > 0 &&
         value.toTensor().is_contiguous(axes == 4 ? at::MemoryFormat::ChannelsLast
                                                  : at::MemoryFormat::Contiguous);
}

/// Whether it is one sample, with a weight and a bias that fit, all in 32 bits and needing no gradient.
bool is_single_sample(const Values& stack, int64_t axes) {
  return !at::GradMode::is_enabled() &&
         c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutocastCPU) &&
         is_dense(stack[kInput], axes) && stack[kInput].toTensor().size(0) == 1 &&
         is_dense(stack[kWeight], axes) && is_dense(stack[kBias], 1) &&
         stack[kWeight].toTensor().size(1) == stack[kInput].toTensor().size(1) &&
         stack[kWeight].toTensor().size(0) == stack[kBias].toTensor().size(0);
}

/// Each of libtorch's threads takes some of the result's parts, starts their values at the bias, and calls
/// `add` with the first and the count. at::parallel_for would have to be compiled for libtorch's own OpenMP.
void add_to_bias(const at::Tensor& result, int64_t parts, const at::Tensor& bias,
                 c10::function_ref<void(int64_t, int64_t)> add) {
  const int64_t length = result.numel() / parts;
  auto* values = result.data_ptr<float>();
  const auto loop = [&](char** start, const int64_t* /*strides*/, int64_t count, int64_t /*one*/) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    const int64_t offset = reinterpret_cast<float*>(*start) - values;
    const float* biases = bias.data_ptr<float>() + offset % bias.numel();
    const int64_t run = std::min(count * length, bias.numel());
    for (int64_t at = offset; at < offset + count * length; at += run) {
      std::copy_n(biases, run, values + at);
    }
    add(offset / length, count);
  };
  at::Tensor starts = result.as_strided({parts}, {length});
  at::TensorIterator::nullary_op(starts).for_each(loop, /*grain_size=*/1);
}

bool linear(Values& stack) {
  // Fewer are multiplied before another thread has the sample.
  constexpr int64_t kFewestWeights = 1 << 18;
  if (!is_single_sample(stack, 2) || stack[kWeight].toTensor().numel() < kFewestWeights) {
    return false;
  }
  const at::Tensor& weight = stack[kWeight].toTensor();
  const at::Tensor sample = stack[kInput].toTensor()[0];
  const at::Tensor result = at::empty({1, weight.size(0)}, at::kFloat);
  add_to_bias(result, weight.size(0), stack[kBias].toTensor(), [&](int64_t first, int64_t count) {
    result.as_strided({count}, {1}, first).addmv_(weight.narrow(0, first, count), sample);
  });
  stack = {result};
  return true;
}

/// The rows or the columns over which a window slides.
struct Axis {
  int64_t size;
  int64_t window;
  int64_t stride;
  int64_t padding;

  int64_t outputs() const { return (size + 2 * padding - window) / stride + 1; }
  int64_t start(int64_t output) const { return output * stride - padding; }
  bool is_simple() const {
    return stride > 0 && window <= 3 && padding >= 0 && 2 * padding <= window && size + 2 * padding >= window;
  }
};

/// Writes what each output of one row sees.
void gather_patches(const float* image, int64_t channels, Axis rows, Axis columns, int64_t row,
                    float* patches) {
  const int64_t length = columns.window * channels;
  for (int64_t column = 0, count = columns.outputs(); column < count; ++column) {
    const int64_t left = columns.start(column) * channels;
    const int64_t first = std::max<int64_t>(-left, 0);
    const int64_t end = std::min(length, columns.size * channels - left);
    for (int64_t y = rows.start(row); y < rows.start(row) + rows.window; ++y, patches += length) {
      const bool is_inside = y >= 0 && y < rows.size;
      if (!is_inside || end - first < length) {
        std::fill_n(patches, length, 0.0F);
      }
      // Often too few for a call of memcpy.
      for (int64_t index = first; is_inside && index < end; ++index) {
        patches[index] = image[y * columns.size * channels + left + index];
      }
    }
  }
}

bool convolve(Values& stack) {
  // For a larger image or window, libtorch turns to oneDNN, which does better.
  constexpr int64_t kMostValues = 20480;
  if (!is_single_sample(stack, 4) || stack[kGroups].toInt() != 1) {
    return false;
  }
  const at::Tensor& image = stack[kInput].toTensor();
  const at::Tensor& filter = stack[kWeight].toTensor();
  // With one channel, both layouts are alike, but the result must have the one that libtorch would give it.
  if (filter.suggest_memory_format() != at::MemoryFormat::ChannelsLast) {
    return false;
  }
  const at::DimVector strides = stack[kStride].toDimVector();
  const at::DimVector paddings = stack[kPadding].toDimVector();
  if (image.numel() > kMostValues || strides.size() != 2 || paddings.size() != 2 ||
      stack[kDilation].toDimVector() != at::DimVector{1, 1}) {
    return false;
  }
  const Axis rows{image.size(2), filter.size(2), strides[0], paddings[0]};
  const Axis columns{image.size(3), filter.size(3), strides[1], paddings[1]};
  if (!rows.is_simple() || !columns.is_simple()) {
    return false;
  }
  const int64_t height = rows.outputs();
  const int64_t width = columns.outputs();
  const int64_t depth = filter.size(0);
  const int64_t patch = filter.numel() / depth;
  const at::Tensor matrix = filter.as_strided({patch, depth}, {1, patch});
  const at::Tensor result = at::empty({1, depth, height, width}, at::kFloat, at::MemoryFormat::ChannelsLast);
  add_to_bias(result, height, stack[kBias].toTensor(), [&](int64_t first, int64_t count) {
    const at::Tensor patches = at::empty({count * width, patch}, at::kFloat);
    for (int64_t row = 0; row < count; ++row) {
      gather_patches(image.data_ptr<float>(), image.size(1), rows, columns, first + row,
                     patches.data_ptr<float>() + row * width * patch);
    }
    result.as_strided({count * width, depth}, {depth, 1}, first * width * depth).addmm_(patches, matrix);
  });
  stack = {result};
  return true;
}

}  // namespace

Shortcut single_sample_shortcut(const std::string& target) {
  return target == "aten.conv2d.default" ? convolve : target == "aten.linear.default" ? linear : nullptr;
}

}  // namespace mlbuild::trainer
