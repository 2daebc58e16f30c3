#pragma once

#include <memory>

#include "graph/program.h"
#include "model/runtime.h"
#include "serve/tensor.h"

namespace mlbuild::trainer {

struct ModelVersion {
  std::string name;
  std::string number;
  std::string run;
  std::string alias;  ///< That it is served under; may be empty.
};

/// The part of a request that a model takes. A table may come as `csv` in place of tensors.
struct RawSamples {
  std::vector<Tensor> tensors{};
  std::optional<std::string_view> csv{};
  Params params{{}};  ///< How to read a table's cells.
};

/// A request is past a limit.
class TooLarge : public Error {
 public:
  using Error::Error;
};

struct TensorDescription {
  std::string name;
  std::optional<ElementType> type;  ///< None for text.
  Shape shape;                      ///< -1 where it may vary.
};

/// A model of the trainer's, or a user's .pt2. Only `run` needs libtorch, and only it is not thread-safe.
class ServedModel {
 public:
  /// Finds the one model below the folder, which is not needed afterwards.
  static std::unique_ptr<ServedModel> load(const fs::path& folder, const Compute& compute);

  virtual ~ServedModel() = default;

  /// The network's inputs. Throws an Error that names what is wrong.
  virtual std::vector<Array> prepare(const RawSamples& samples, int64_t most_samples) const = 0;
  virtual std::vector<Array> run(const std::vector<Array>& inputs) = 0;
  /// A tensor for each of `outputs`.
  virtual std::vector<Tensor> answer(std::vector<Array> results) const = 0;

  ModelVersion version;
  std::vector<TensorDescription> inputs;
  std::vector<TensorDescription> outputs;
  std::optional<Target> target;  ///< Of a model of the trainer's.
  bool takes_table = false;
  /// Whether requests may be joined along their first axes, which changes none of their answers.
  bool batches = true;
};

/// Arrays of one type and row shape, one after the other; and some rows of an array.
Array concatenated(const std::vector<const Array*>& arrays);
Array rows_of(const Array& array, int64_t first, int64_t count);

}  // namespace mlbuild::trainer
