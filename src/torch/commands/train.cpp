#include <algorithm>
#include <cmath>
#include <numbers>

#include "commands/commands.h"
#include "data/dataset.h"
#include "data/safetensors.h"
#include "data/split.h"
#include "model/runtime.h"
#include "model/scores.h"
#include "model/weights.h"
#include "step/context.h"

namespace mlbuild::trainer {
namespace {

/// The same for every `seed`, so that runs which differ in it are scored on the same samples.
constexpr uint64_t kValidationSeed = 1;

constexpr const char* kCheckpointFile = "checkpoint.safetensors";
constexpr const char* kWeightsPrefix = "weights.";
constexpr const char* kOptimizerPrefix = "optimizer.";

class LearningRate {
 public:
  explicit LearningRate(const Params& params)
      : initial_(
            params.find<double>("lr").value_or(params.get<std::string>("optimizer") == "sgd" ? 0.01 : 0.001)),
        horizon_(params.find<int>("schedule_epochs")) {
    const bool is_cosine = params.get<std::string>("schedule") == "cosine";
    if (is_cosine && !horizon_) {
      throw Error("schedule = \"cosine\" needs the param schedule_epochs: how many epochs the decay takes");
    }
    if (!is_cosine && horizon_) {
      throw Error("param schedule_epochs has no effect without schedule = \"cosine\"");
    }
  }

  double initial() const { return initial_; }

  double after(double epochs) const {
    constexpr double kFinalShare = 0.01;
    if (!horizon_) {
      return initial_;
    }
    const double remaining = (1 + std::cos(std::numbers::pi * std::min(epochs / *horizon_, 1.0))) / 2;
    return initial_ * (kFinalShare + (1 - kFinalShare) * remaining);
  }

 private:
  double initial_;
  std::optional<int> horizon_;
};

Shape layer_widths(const Params& params, const std::string& name) {
  auto widths = params.get<Shape>(name);
  if (std::ranges::any_of(widths, [](int64_t width) { return width < 1; })) {
    throw Error("param {}: every layer needs a width of at least 1", name);
  }
  return widths;
}

const char* describe_samples(const Dataset& dataset) {
  return dataset.schema.backbone.empty() ? "a table" : "a backbone's features";
}

void use_exported_network(Architecture& architecture, const Params& params) {
  architecture.model = "exported";
  architecture.exported = load_exported(architecture.module_path);
  const Program& program = architecture.exported->program;
  if (!architecture.exported->training || program.inputs.size() != 1 || program.inputs[0].shape.empty()) {
    throw Error("the module {} has no graph for training; export the network with a python_network target",
                display_name(architecture.module_path));
  }
  Shape exported;
  std::ranges::transform(std::span(program.inputs[0].shape).subspan(1), std::back_inserter(exported),
                         &Dimension::size);
  if (exported != architecture.input_shape) {
    throw Error(
        "the module was exported for samples of shape {}, but the data's have shape {}; give both targets "
        "the same data",
        describe(exported), describe(architecture.input_shape));
  }
  const Shape usual_hidden{128};
  if (architecture.dropout != 0 || params.get<Shape>("hidden") != usual_hidden) {
    throw Error(
        "the params hidden and dropout do not reach a Python network; give them to its python_network "
        "target");
  }
}

Architecture choose_architecture(const Paths& paths, const Params& params, const Dataset& dataset) {
  const auto model = params.find<std::string>("model");
  if (model && !paths.module.empty()) {
    throw Error("both the input module and the param model = \"{}\" name a network; remove one", *model);
  }
  Architecture architecture{.model = paths.module.empty() ? model.value_or("mlp") : "module",
                            .input_shape = dataset.train.inputs.row_shape(),
                            .outputs = dataset.schema.target.outputs(),
                            .hidden = layer_widths(params, "hidden"),
                            .channels = layer_widths(params, "channels"),
                            .dropout = params.fraction("dropout"),
                            .module_path = paths.module.empty() ? "" : fs::absolute(paths.module)};
  if (paths.module.extension() == ".pt2") {
    use_exported_network(architecture, params);
  }
  if ((architecture.model == "cnn" || architecture.is_resnet()) && architecture.input_shape.size() != 3) {
    throw Error("param model: \"{}\" needs images, and the data is {}; use \"mlp\"", architecture.model,
                describe_samples(dataset));
  }
  return architecture;
}

TrainingOptions choose_options(const Params& params, const Dataset& dataset) {
  TrainingOptions options{.optimizer = params.get<std::string>("optimizer"),
                          .momentum = params.fraction("momentum"),
                          .weight_decay = params.get<double>("weight_decay"),
                          .flip = params.get<bool>("flip"),
                          .crop_padding = params.get<int64_t>("crop_padding")};
  if ((options.flip || options.crop_padding > 0) && dataset.train.inputs.type != ElementType::kU8) {
    throw Error("params flip and crop_padding need images, and the data is {}", describe_samples(dataset));
  }
  if (options.momentum > 0 && options.optimizer != "sgd") {
    throw Error("param momentum is for optimizer = \"sgd\", not \"{}\"", options.optimizer);
  }
  return options;
}

Split split_for_validation(const Dataset& dataset, double fraction) {
  const Samples& samples = dataset.train;
  if (samples.count() == 0) {
    throw Error("input data has no training samples");
  }
  std::vector<int64_t> groups(samples.count());
  if (!dataset.schema.target.is_regression()) {
    std::copy_n(samples.labels.data<int64_t>(), samples.count(), groups.begin());
  }
  return stratified_split(groups, fraction, kValidationSeed);
}

/// A network in training, and the metrics of its epochs so far.
class Run {
 public:
  Run(const Params& params, const Dataset& dataset, Network& network, const TrainingOptions& options,
      const LearningRate& learning_rate)
      : dataset_(dataset),
        network_(network),
        training_(network.start_training(dataset.train, options)),
        split_(split_for_validation(dataset, params.fraction("validation_fraction"))),
        learning_rate_(learning_rate),
        batch_size_(params.get<size_t>("batch_size")),
        seed_(params.get<int64_t>("seed")),
        epochs_(params.get<int>("epochs")),
        checkpoint_folder_(variable("MLBUILD_CHECKPOINT")) {
    nlohmann::json recipe = params.values();
    recipe.erase("epochs");
    recipe_ = recipe.dump();
  }

  void finish() {
    log_line(
        fmt::format("training on {} samples, validating on {}", split_.kept.size(), split_.held_out.size()));
    if (checkpoint_folder_ && fs::exists(*checkpoint_folder_ / kCheckpointFile)) {
      resume(*checkpoint_folder_);
    }
    while (finished() < epochs_) {
      history_.push_back(run_epoch(finished() + 1));
      // Saved first, so that an epoch which has been reported is never trained again.
      if (checkpoint_folder_) {
        save_checkpoint(*checkpoint_folder_);
      }
      report_metrics(history_.back(), finished());
      log_line(fmt::format("epoch {}/{}  {}", finished(), epochs_, describe(history_.back())));
    }
  }

 private:
  int finished() const { return static_cast<int>(history_.size()); }

  /// A kill leaves the old checkpoint or the new. There is no generator to save: each epoch seeds its own.
  void save_checkpoint(const fs::path& folder) const {
    TensorFile contents;
    contents.arrays = with_prefix(network_.weights(), kWeightsPrefix);
    contents.arrays.merge(with_prefix(training_->optimizer_state(), kOptimizerPrefix));
    contents.metadata = {{"recipe", recipe_}, {"history", nlohmann::json(history_).dump()}};

    fs::create_directories(folder);
    OutputFile file(folder / kCheckpointFile);
    write_safetensors(file, contents);
    file.sync();
    file.commit();
  }

  void resume(const fs::path& folder) {
    TensorFile saved;
    std::vector<Metrics> history;
    try {
      saved = read_safetensors(folder / kCheckpointFile);
      nlohmann::json::parse(saved.metadata.at("history")).get_to(history);
      if (saved.metadata.at("recipe") != recipe_ || std::ssize(history) > epochs_) {
        return;
      }
    } catch (const std::exception& error) {
      log_line(fmt::format("starting over, because the checkpoint is damaged: {}", error.what()));
      return;
    }
    assign_all(network_, under_prefix(saved.arrays, kWeightsPrefix), "the checkpoint");
    training_->restore_optimizer(under_prefix(saved.arrays, kOptimizerPrefix));
    for (const Metrics& metrics : history) {
      history_.push_back(metrics);
      report_metrics(metrics, finished());
    }
    log_line(fmt::format("resumed from epoch {}", finished()));
  }

  std::vector<Batch> plan_batches(std::span<const int64_t> rows, int epoch) const {
    std::vector<Batch> batches;
    for (size_t start = 0; start < rows.size(); start += batches.back().rows.size()) {
      const size_t left = rows.size() - start;
      // Batch norm cannot learn from one sample, so a last one by itself joins the batch before.
      const size_t size = batch_size_ > 1 && left == batch_size_ + 1 ? left : std::min(left, batch_size_);
      const double progress = static_cast<double>(start) / static_cast<double>(rows.size());
      batches.push_back({rows.subspan(start, size), learning_rate_.after(epoch - 1 + progress)});
    }
    return batches;
  }

  Metrics run_epoch(int epoch) {
    const uint64_t seed = derive_seed(seed_, epoch);
    Rows rows = split_.kept;
    shuffle(rows, seed);
    const EpochTotals totals = training_->run_epoch(plan_batches(rows, epoch), derive_seed(seed, 0));

    const Target& target = dataset_.schema.target;
    const auto count = static_cast<double>(rows.size());
    Metrics metrics{{"loss", totals.loss / count}};
    if (!target.is_regression()) {
      metrics.emplace_back("accuracy", static_cast<double>(totals.correct) / count);
    }
    if (!split_.held_out.empty()) {
      const Array outputs = network_.outputs(dataset_.train.inputs, split_.held_out);
      for (const auto& [name, value] :
           score(outputs, dataset_.train.labels, split_.held_out, target).metrics) {
        metrics.emplace_back("val_" + name, value);
      }
    }
    for (const auto& [name, value] : metrics) {
      if (!std::isfinite(value)) {
        throw Error("epoch {}: {} became {}, so training has diverged; try a lower lr than {}", epoch, name,
                    std::isnan(value) ? "NaN" : "infinite", learning_rate_.initial());
      }
    }
    return metrics;
  }

  const Dataset& dataset_;
  Network& network_;
  std::unique_ptr<Training> training_;
  Split split_;
  LearningRate learning_rate_;
  size_t batch_size_;
  uint64_t seed_;
  int epochs_;
  std::optional<fs::path> checkpoint_folder_;
  /// All that shapes the run except its length, so that a checkpoint never continues a different run.
  std::string recipe_;
  std::vector<Metrics> history_;
};

}  // namespace

void train(const Paths& paths, const Params& params) {
  const Dataset dataset = read_dataset(paths.data);
  const Architecture architecture = choose_architecture(paths, params, dataset);
  const TrainingOptions options = choose_options(params, dataset);
  const LearningRate learning_rate(params);

  const auto network = create_network(architecture, step_compute(params), params.get<int64_t>("seed"));
  if (!paths.weights.empty()) {
    load_pretrained(*network, paths.weights);
  }
  Run(params, dataset, *network, options, learning_rate).finish();
  write_model(paths.out, {dataset.schema, architecture, network->weights(), dataset.backbone_weights});
}

}  // namespace mlbuild::trainer
