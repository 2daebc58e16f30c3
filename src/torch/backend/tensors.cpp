#include "backend/tensors.h"

#include <ATen/Functions.h>
#include <ATen/TensorOperators.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

using TypePair = std::pair<ElementType, at::ScalarType>;

constexpr std::array<TypePair, 10> kTypes = {{
    {ElementType::kBool, at::kBool},
    {ElementType::kU8, at::kByte},
    {ElementType::kI8, at::kChar},
    {ElementType::kI16, at::kShort},
    {ElementType::kI32, at::kInt},
    {ElementType::kI64, at::kLong},
    {ElementType::kF16, at::kHalf},
    {ElementType::kBF16, at::kBFloat16},
    {ElementType::kF32, at::kFloat},
    {ElementType::kF64, at::kDouble},
}};

constexpr float kFullByte = 255.0F;

at::ScalarType scalar_type(ElementType type) {
  return std::ranges::find(kTypes, type, &TypePair::first)->second;
}

// Division is exactly rounded, so every clone gives the same bits.
#if defined(__x86_64__)
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
void scale_bytes(const uint8_t* __restrict bytes, float* __restrict floats, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    floats[index] = static_cast<float>(bytes[index]) / kFullByte;
  }
}

at::Tensor scaled_if_bytes(const at::Tensor& batch) {
  return batch.scalar_type() == at::kByte ? batch.to(at::kFloat).div_(kFullByte) : batch;
}

/// Asks for the start of a row ahead of its use: shuffled rows defeat the processor's own prefetching.
void prefetch(const uint8_t* row, size_t size) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kMostBytes = 1024;
  for (size_t offset = 0; offset < std::min(size, kMostBytes); offset += kCacheLine) {
    __builtin_prefetch(row + offset);
  }
}

void scale_rows(const Array& array, std::span<const int64_t> rows, float* floats) {
  constexpr size_t kRowsAhead = 2;
  const size_t size = array.bytes.size() / array.rows();
  const auto* bytes = array.data<uint8_t>();
  for (size_t index = 0; index < rows.size(); ++index) {
    if (index + kRowsAhead < rows.size()) {
      prefetch(bytes + rows[index + kRowsAhead] * size, size);
    }
    scale_bytes(bytes + rows[index] * size, floats + index * size, size);
  }
}

void copy_rows(const Array& array, std::span<const int64_t> rows, void* destination) {
  const size_t size = array.bytes.size() / array.rows();
  for (size_t index = 0; index < rows.size(); ++index) {
    std::memcpy(static_cast<char*>(destination) + index * size, array.bytes.data() + rows[index] * size,
                size);
  }
}

/// The tensor on the device, if it takes at most half of the memory that is free there.
std::optional<at::Tensor> copy_if_room(const at::Tensor& tensor, at::Device device) {
  try {
    const auto bytes = static_cast<int64_t>(tensor.nbytes());
    const at::Tensor room_to_compute = at::empty({bytes}, at::device(device).dtype(at::kByte));
    return tensor.to(device);
  } catch (const c10::OutOfMemoryError&) {
    return std::nullopt;
  }
}

/// For each image, the `size` consecutive positions that start at a random one of `0..slack`.
at::Tensor random_windows(const at::Tensor& images, int64_t size, int64_t slack) {
  const auto integers = images.options().dtype(at::kLong);
  return at::randint(slack + 1, {images.size(0), 1}, integers) + at::arange(size, integers);
}

at::Tensor shift_at_random(const at::Tensor& images, int64_t padding) {
  const int64_t count = images.size(0);
  const int64_t channels = images.size(1);
  const int64_t height = images.size(2);
  const int64_t width = images.size(3);
  const at::Tensor padded = at::constant_pad_nd(images, {padding, padding, padding, padding});
  const at::Tensor rows = random_windows(images, height, 2 * padding).view({count, 1, height, 1});
  const at::Tensor columns = random_windows(images, width, 2 * padding).view({count, 1, 1, width});
  const at::Tensor bands = padded.gather(2, rows.expand({count, channels, height, padded.size(3)}));
  return bands.gather(3, columns.expand(images.sizes()));
}

}  // namespace

at::Tensor view_as_tensor(const Array& array) {
  return at::from_blob(const_cast<char*>(array.bytes.data()), array.shape, scalar_type(array.type));
}

Array copy_to_array(const at::Tensor& tensor) {
  const auto* type = std::ranges::find(kTypes, tensor.scalar_type(), &TypePair::second);
  if (type == kTypes.end()) {
    throw Error("a tensor of type {} cannot be saved", c10::toString(tensor.scalar_type()));
  }
  const at::Tensor packed = tensor.detach().cpu().contiguous();
  const auto* bytes = static_cast<const char*>(packed.data_ptr());
  return Array::of(type->first, packed.sizes().vec(), std::vector<char>(bytes, bytes + packed.nbytes()));
}

BatchSource::BatchSource(Array array, at::Device device, bool reused)
    : array_(std::move(array)), device_(device), type_(scalar_type(array_.type)) {
  if (device_.is_cuda() && reused) {
    resident_ = copy_if_room(view_as_tensor(array_), device_);
  }
}

at::Tensor BatchSource::take(std::span<const int64_t> rows) {
  Shape shape = array_.shape;
  shape.front() = std::ssize(rows);
  if (!device_.is_cpu()) {
    // libtorch reuses pinned memory only once the copy from it has finished.
    const at::Tensor staged = at::empty(shape, at::dtype(type_).pinned_memory(true));
    copy_rows(array_, rows, staged.data_ptr());
    return scaled_if_bytes(staged.to(device_, type_, /*non_blocking=*/true));
  }
  // A user's network may have reshaped the last batch, or kept it.
  if (!buffer_.defined() || buffer_.sizes() != at::IntArrayRef(shape) || buffer_.use_count() > 1) {
    buffer_ = at::empty(shape, type_ == at::kByte ? at::kFloat : type_);
  }
  if (type_ != at::kByte) {
    copy_rows(array_, rows, buffer_.data_ptr());
  } else {
    scale_rows(array_, rows, buffer_.data_ptr<float>());
  }
  return buffer_;
}

at::Tensor BatchSource::take(const at::Tensor& rows) const {
  return scaled_if_bytes(resident_.value().index_select(0, rows));
}

std::vector<at::Tensor> rows_on(at::Device device, std::span<const Batch> batches) {
  std::vector<int64_t> rows;
  std::vector<int64_t> sizes;
  for (const Batch& batch : batches) {
    rows.insert(rows.end(), batch.rows.begin(), batch.rows.end());
    sizes.push_back(std::ssize(batch.rows));
  }
  return at::from_blob(rows.data(), {std::ssize(rows)}, at::kLong).to(device).split_with_sizes(sizes);
}

at::Tensor augment(at::Tensor images, const TrainingOptions& options) {
  if (options.flip) {
    const at::Tensor mirrored = at::rand({images.size(0), 1, 1, 1}, images.options()) < 0.5;
    images = at::where(mirrored, images.flip(3), images);
  }
  if (options.crop_padding > 0) {
    images = shift_at_random(images, options.crop_padding);
  }
  return images;
}

}  // namespace mlbuild::trainer
