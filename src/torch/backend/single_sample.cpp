#include "backend/single_sample.h"

#include <ATen/Functions.h>
#include <ATen/TensorIterator.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <cmath>
#include <span>

namespace mlbuild::trainer {
namespace {

enum Place : uint8_t { kInput, kWeight, kBias, kStride, kPadding, kDilation, kGroups };

bool is_dense(const c10::IValue& value, int64_t axes) {
  return value.isTensor() && value.toTensor().dim() == axes && value.toTensor().is_cpu() &&
         value.toTensor().scalar_type() == at::kFloat && value.toTensor().numel() > 0 &&
         value.toTensor().is_contiguous(axes == 4 ? at::MemoryFormat::ChannelsLast
                                                  : at::MemoryFormat::Contiguous);
}

/// Whether it is one sample in 32 bits that needs no gradient.
bool is_single_sample(const c10::IValue& input, int64_t axes) {
  return !at::GradMode::is_enabled() &&
         c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutocastCPU) && is_dense(input, axes) &&
         input.toTensor().size(0) == 1;
}

bool is_layer_on_single_sample(const Values& stack, int64_t axes) {
  return is_single_sample(stack[kInput], axes) && is_dense(stack[kWeight], axes) &&
         is_dense(stack[kBias], 1) && stack[kWeight].toTensor().size(1) == stack[kInput].toTensor().size(1) &&
         stack[kWeight].toTensor().size(0) == stack[kBias].toTensor().size(0);
}

/// Each of libtorch's threads calls `fill` with the first and the count of some of the result's parts.
/// at::parallel_for would have to be compiled for libtorch's own OpenMP.
void fill_in_parallel(const at::Tensor& result, int64_t parts,
                      c10::function_ref<void(int64_t, int64_t)> fill) {
  const int64_t length = result.numel() / parts;
  const auto loop = [&](char** start, const int64_t* /*strides*/, int64_t count, int64_t /*one*/) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    fill((reinterpret_cast<float*>(*start) - result.data_ptr<float>()) / length, count);
  };
  at::Tensor starts = result.as_strided({parts}, {length});
  at::TensorIterator::nullary_op(starts).for_each(loop, /*grain_size=*/1);
}

bool linear(Values& stack) {
  // Fewer are multiplied before another thread has the sample.
  constexpr int64_t kFewestWeights = 1 << 18;
  if (!is_layer_on_single_sample(stack, 2) || stack[kWeight].toTensor().numel() < kFewestWeights) {
    return false;
  }
  const at::Tensor& weight = stack[kWeight].toTensor();
  const at::Tensor sample = stack[kInput].toTensor()[0];
  const at::Tensor result = at::empty({1, weight.size(0)}, at::kFloat);
  fill_in_parallel(result, weight.size(0), [&](int64_t first, int64_t count) {
    std::copy_n(stack[kBias].toTensor().data_ptr<float>() + first, count, result.data_ptr<float>() + first);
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
  const int64_t count = columns.outputs();
  std::vector<float> line((columns.size + 2 * columns.padding) * channels);
  for (int64_t y = rows.start(row); y < rows.start(row) + rows.window; ++y, patches += length) {
    if (y >= 0 && y < rows.size) {
      std::copy_n(image + y * columns.size * channels, columns.size * channels,
                  &line[columns.padding * channels]);
    } else {
      std::ranges::fill(line, 0.0F);
    }
    for (int64_t column = 0; column < count; ++column) {
      std::copy_n(&line[column * columns.stride * channels], length, patches + column * rows.window * length);
    }
  }
}

bool convolve(Values& stack) {
  // For a larger image or window, libtorch turns to oneDNN, which does better.
  constexpr int64_t kMostValues = 20480;
  if (!is_layer_on_single_sample(stack, 4) || stack[kGroups].toInt() != 1) {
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
  fill_in_parallel(result, height, [&](int64_t first, int64_t count) {
    const at::Tensor patches = at::empty({count * width, patch}, at::kFloat);
    for (int64_t row = 0; row < count; ++row) {
      gather_patches(image.data_ptr<float>(), image.size(1), rows, columns, first + row,
                     patches.data_ptr<float>() + row * width * patch);
    }
    const at::Tensor part = result.as_strided({count * width, depth}, {depth, 1}, first * width * depth);
    const auto* bias = stack[kBias].toTensor().data_ptr<float>();
    for (float *pixel = part.data_ptr<float>(), *end = pixel + part.numel(); pixel < end; pixel += depth) {
      std::copy_n(bias, depth, pixel);
    }
    part.addmm_(patches, matrix);
  });
  stack = {result};
  return true;
}

/// A NaN wins, as in libtorch.
float larger(float one, float other) {
  return one > other || std::isnan(one) ? one : other;
}

/// Only the usual pooling, which halves the image. libtorch would also note where each maximum is.
bool pool(Values& stack) {
  const auto is_both = [&](size_t place, int64_t value) {
    return stack[place].toDimVector() == at::DimVector{value, value};
  };
  // The window, the stride, the padding, the dilation, and whether it rounds up.
  if (!is_single_sample(stack[kInput], 4) || !is_both(1, 2) || !is_both(2, 2) || !is_both(3, 0) ||
      !is_both(4, 1) || stack[5].toBool()) {
    return false;
  }
  const at::Tensor& image = stack[kInput].toTensor();
  const int64_t depth = image.size(1);
  const int64_t height = image.size(2) / 2;
  const int64_t width = image.size(3) / 2;
  const int64_t line = image.size(3) * depth;
  if (depth == 1 || height == 0 || width == 0) {
    return false;
  }
  const at::Tensor result = at::empty({1, depth, height, width}, at::kFloat, at::MemoryFormat::ChannelsLast);
  const auto* pixels = image.data_ptr<float>();
  fill_in_parallel(result, height, [&](int64_t first, int64_t count) {
    float* __restrict out = result.data_ptr<float>() + first * width * depth;
    for (int64_t pixel = first * width; pixel < (first + count) * width; ++pixel, out += depth) {
      const float* in = pixels + 2 * (pixel / width * line + pixel % width * depth);
      for (int64_t at = 0; at < depth; ++at) {
        out[at] = larger(larger(in[at], in[depth + at]), larger(in[line + at], in[line + depth + at]));
      }
    }
  });
  stack = {result};
  return true;
}

bool rectify(Values& stack) {
  if (!is_single_sample(stack[kInput], 4) && !is_single_sample(stack[kInput], 2)) {
    return false;
  }
  const at::Tensor& values = stack[kInput].toTensor();
  for (float& value : std::span(values.data_ptr<float>(), values.numel())) {
    value = larger(value, 0);
  }
  return true;
}

}  // namespace

Shortcut single_sample_shortcut(const std::string& target) {
  return target == "aten.conv2d.default"       ? convolve
         : target == "aten.max_pool2d.default" ? pool
         : target == "aten.relu_.default"      ? rectify
         : target == "aten.linear.default"     ? linear
                                               : nullptr;
}

}  // namespace mlbuild::trainer
