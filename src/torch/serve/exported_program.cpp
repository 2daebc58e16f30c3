#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "serve/model_kinds.h"

namespace mlbuild::trainer {
namespace {

TensorDescription description_of(const TensorSpec& spec, std::string name) {
  TensorDescription description{std::move(name), spec.type, {}};
  std::ranges::transform(spec.shape, std::back_inserter(description.shape), &Dimension::size);
  return description;
}

bool are_close(const Array& first, const Array& second) {
  for (int64_t index = 0; first.shape == second.shape && index < element_count(first.shape); ++index) {
    const double value = number_at(first, index);
    if (!(std::abs(value - number_at(second, index)) <= 1e-4 * (1 + std::abs(value)))) {
      return false;
    }
  }
  return first.shape == second.shape;
}

class ExportedProgram : public ServedModel {
 public:
  ExportedProgram(const fs::path& path, const Compute& compute) {
    Architecture architecture;
    architecture.exported = load_exported(path);
    network_ = create_network(architecture, compute);
    const Program& program = architecture.exported->program;
    specs_ = program.inputs;
    for (const TensorSpec& spec : specs_) {
      inputs.push_back(description_of(spec, spec.name));
    }
    for (const TensorSpec& spec : program.outputs) {
      outputs.push_back(description_of(
          spec, program.outputs.size() == 1 ? "output" : fmt::format("output_{}", outputs.size())));
    }
    const auto has_batch_axis = [&](const TensorSpec& spec) {
      return !spec.shape.empty() && spec.shape[0].size < 0 &&
             spec.shape[0].symbol == specs_[0].shape.at(0).symbol && spec.shape[0].least == 0 &&
             spec.shape[0].most == INT64_MAX;
    };
    batches = !specs_.empty() && std::ranges::all_of(specs_, has_batch_axis) &&
              std::ranges::all_of(program.outputs, has_batch_axis) && keeps_samples_apart();
  }

  std::vector<Array> prepare(const RawSamples& samples, int64_t most_samples) const override {
    std::vector<std::string> names;
    std::ranges::transform(specs_, std::back_inserter(names), &TensorSpec::name);
    if (samples.tensors.size() != specs_.size()) {
      throw Error("the model's inputs are \"{}\", and the request has {}", fmt::join(names, "\", \""),
                  samples.tensors.size());
    }
    std::map<std::string, int64_t> sizes;
    std::vector<Array> arrays;
    for (const TensorSpec& spec : specs_) {
      const auto tensor = specs_.size() == 1 ? samples.tensors.begin()
                                             : std::ranges::find(samples.tensors, spec.name, &Tensor::name);
      if (tensor == samples.tensors.end()) {
        throw Error("the request has no input \"{}\"", spec.name);
      }
      const Shape& shape = tensor->array.shape;
      const auto fits = [&](int64_t size, const Dimension& wanted) {
        return wanted.size >= 0 ? size == wanted.size
                                : size >= wanted.least && size <= wanted.most &&
                                      sizes.emplace(wanted.symbol, size).first->second == size;
      };
      if (!std::ranges::equal(shape, spec.shape, fits)) {
        throw Error(
            "input \"{}\" has shape [{}], and was exported for [{}], where -1 must be within its range and "
            "agree with the other inputs",
            spec.name, fmt::join(shape, ", "), fmt::join(inputs[arrays.size()].shape, ", "));
      }
      if (!shape.empty() && spec.shape[0].size < 0) {
        require_sample_count(shape[0], most_samples);
      }
      arrays.push_back(converted(*tensor, spec.type));
    }
    return arrays;
  }

  std::vector<Array> run(const std::vector<Array>& prepared) override { return network_->call(prepared); }

  std::vector<Tensor> answer(std::vector<Array> results) const override {
    std::vector<Tensor> tensors;
    tensors.reserve(results.size());
    for (Array& result : results) {
      tensors.push_back({outputs.at(tensors.size()).name, std::move(result)});
    }
    return tensors;
  }

 private:
  /// A network may mix its samples, as batch norm does in training mode. Made-up ones show whether it does.
  bool keeps_samples_apart() {
    constexpr int64_t kSamples = 4;
    std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): each server must decide alike.
    std::vector<Array> together;
    try {
      for (const TensorSpec& spec : specs_) {
        Shape shape;
        for (const Dimension& dimension : spec.shape) {
          shape.push_back(dimension.size >= 0 ? dimension.size : std::max(kSamples, dimension.least));
        }
        std::vector<uint8_t> bits(element_count(shape));
        std::ranges::generate(bits, [&] { return random() % 2; });
        together.push_back(
            converted({spec.name, Array::of(ElementType::kU8, shape, std::move(bits))}, spec.type));
      }
      const std::vector<Array> all = network_->call(together);
      for (int64_t sample = 0; sample < kSamples; ++sample) {
        std::vector<Array> alone = together;
        std::ranges::transform(together, alone.begin(),
                               [&](const Array& array) { return rows_of(array, sample, 1); });
        if (!std::ranges::equal(network_->call(alone), all, are_close, {},
                                [&](const Array& array) { return rows_of(array, sample, 1); })) {
          return false;
        }
      }
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  std::unique_ptr<Network> network_;
  std::vector<TensorSpec> specs_;
};

}  // namespace

std::unique_ptr<ServedModel> serve_exported_program(const fs::path& path, const Compute& compute) {
  return std::make_unique<ExportedProgram>(path, compute);
}

}  // namespace mlbuild::trainer
