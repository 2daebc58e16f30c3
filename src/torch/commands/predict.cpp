#include <algorithm>
#include <cmath>

#include "commands/commands.h"
#include "data/idx.h"
#include "image/pipeline.h"
#include "model/runtime.h"
#include "model/scores.h"
#include "table/encoding.h"

namespace mlbuild::trainer {
namespace {

/// The CSV of predictions: a line for each sample, with its name, the answer and each class's probability.
class PredictionFile {
 public:
  PredictionFile(const fs::path& path, const Target& target, const std::string& sample_heading)
      : file_(path), target_(target) {
    std::vector<std::string> headings = {sample_heading, "prediction"};
    for (const std::string& name : target.classes) {
      headings.push_back("probability_" + name);
    }
    file_.write(csv_line(headings));
  }

  void add(const std::vector<std::string>& names, const Array& outputs) {
    for (int64_t row = 0; row < outputs.rows(); ++row) {
      file_.write(csv_line(cells(names[row], output_row(outputs, row))));
    }
    count_ += outputs.rows();
  }

  void commit() {
    file_.commit();
    log_line(fmt::format("{} predictions", count_));
  }

 private:
  std::vector<std::string> cells(const std::string& name, std::span<const float> outputs) const {
    const Prediction prediction = prediction_from(outputs, target_, name);
    std::vector<std::string> line = {
        name, target_.is_regression() ? fmt::format("{:.9g}", prediction.number) : *prediction.name};
    for (const double probability : prediction.probabilities) {
      line.push_back(fmt::format("{:.6g}", probability));
    }
    return line;
  }

  OutputFile file_;
  const Target& target_;
  int64_t count_ = 0;
};

/// Writes predictions for samples that are known by their position, from 1.
void predict_numbered(const Array& inputs, const std::string& heading, const Model& model, const Paths& paths,
                      const Params& params) {
  std::vector<std::string> numbers;
  for (int64_t row = 1; row <= inputs.rows(); ++row) {
    numbers.push_back(std::to_string(row));
  }
  PredictionFile file(paths.out, model.schema.target, heading);
  file.add(numbers, Predictor(model, step_compute(params)).outputs(inputs));
  file.commit();
}

void predict_rows(const Model& model, const Paths& paths, const Params& params) {
  const Preprocessing& preprocessing = model.schema.preprocessing;
  const Dialect dialect = prediction_dialect(params, preprocessing);
  const Table table = read_table(paths.samples, dialect, preprocessing.columns.at(0).name);
  const Array inputs = encode_rows(table, all_rows(std::ssize(table.rows)), preprocessing);
  predict_numbered(inputs, "row", model, paths, params);
}

void predict_idx(const Model& model, const Paths& paths, const Params& params) {
  const Array images = read_idx_images(paths.samples);
  if (images.row_shape() != model.schema.preprocessing.shape) {
    throw Error("the model takes images of shape {}, but those in {} have shape {}",
                describe(model.schema.preprocessing.shape), display_name(paths.samples),
                describe(images.row_shape()));
  }
  predict_numbered(images, "image", model, paths, params);
}

void predict_photos(const Model& model, const Paths& paths, const Params& params) {
  Predictor predictor(model, step_compute(params));
  PredictionFile file(paths.out, model.schema.target, "file");
  const Shape& shape = model.schema.preprocessing.shape;
  prepare_images(paths.samples, shape, params,
                 [&](const std::vector<std::string>& names, const Array& images) {
                   file.add(names, predictor.outputs(images));
                 });
  file.commit();
}

}  // namespace

void predict(const Paths& paths, const Params& params) {
  const Model model = read_model(paths.model);
  if (model.schema.preprocessing.kind == Preprocessing::Kind::kTable) {
    predict_rows(model, paths, params);
  } else if (is_idx_file(paths.samples)) {
    predict_idx(model, paths, params);
  } else {
    predict_photos(model, paths, params);
  }
}

}  // namespace mlbuild::trainer
