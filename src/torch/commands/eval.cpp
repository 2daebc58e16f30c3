#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "commands/commands.h"
#include "data/dataset.h"
#include "data/split.h"
#include "model/runtime.h"
#include "model/scores.h"

namespace mlbuild::trainer {
namespace {

constexpr int kReportFormatVersion = 1;

void check_compatible(const Model& model, const Dataset& dataset) {
  const Schema& trained = model.schema;
  const Schema& given = dataset.schema;
  if (trained.preprocessing.kind != given.preprocessing.kind ||
      trained.preprocessing.shape != given.preprocessing.shape) {
    throw Error("the model takes samples of shape {}, but the data's have shape {}",
                describe(trained.preprocessing.shape), describe(given.preprocessing.shape));
  }
  if (trained.target.classes != given.target.classes) {
    throw Error("the model's classes are [{}], but the data's are [{}]",
                fmt::join(trained.target.classes, ", "), fmt::join(given.target.classes, ", "));
  }
  if (trained.preprocessing.columns != given.preprocessing.columns || trained.target != given.target) {
    throw Error(
        "the data's columns were scaled on other rows than the model's; to test on another file, give it "
        "as the input test_file of the table_dataset that the model was trained on");
  }
  if (!given.backbone.empty() && model.backbone_weights != dataset.backbone_weights) {
    throw Error("the data holds features from another backbone than the model was trained on");
  }
  if (dataset.test.count() == 0) {
    throw Error("input data has no test samples; raise its test_fraction");
  }
}

/// How many test samples have the very inputs of a training sample, whatever their labels.
int64_t count_also_in_training(const Dataset& dataset) {
  const auto sample = [](const Array& inputs, int64_t row) {
    const size_t size = inputs.bytes.size() / inputs.rows();
    return inputs.bytes.substr(row * size, size);
  };
  std::unordered_map<std::string_view, int64_t> unseen;
  for (int64_t row = 0; row < dataset.test.count(); ++row) {
    ++unseen[sample(dataset.test.inputs, row)];
  }
  int64_t seen = 0;
  for (int64_t row = 0; row < dataset.train.count(); ++row) {
    if (const auto found = unseen.find(sample(dataset.train.inputs, row)); found != unseen.end()) {
      seen += std::exchange(found->second, 0);
    }
  }
  return seen;
}

struct ClassScore {
  std::string name;
  double precision;
  double recall;
  int64_t support;
};

double share(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::vector<ClassScore> score_each_class(const Scores& scores, const Target& target) {
  std::vector<ClassScore> classes;
  for (size_t index = 0; index < scores.confusion.size(); ++index) {
    const std::vector<int64_t>& row = scores.confusion[index];
    const int64_t support = std::accumulate(row.begin(), row.end(), int64_t{0});
    int64_t predicted = 0;
    for (const auto& other : scores.confusion) {
      predicted += other[index];
    }
    classes.push_back(
        {target.classes[index], share(row[index], predicted), share(row[index], support), support});
  }
  return classes;
}

nlohmann::json report_json(const Scores& scores, const std::vector<ClassScore>& classes, int64_t samples) {
  nlohmann::json report = {{"format_version", kReportFormatVersion}, {"samples", samples}};
  for (const auto& [name, value] : scores.metrics) {
    report["metrics"][name] = value;
  }
  for (const auto& [name, precision, recall, support] : classes) {
    report["classes"].push_back(
        {{"name", name}, {"precision", precision}, {"recall", recall}, {"support", support}});
  }
  if (!classes.empty()) {
    report["confusion_matrix"] = scores.confusion;
  }
  return report;
}

std::string report_text(const Scores& scores, const std::vector<ClassScore>& classes, int64_t samples) {
  std::string text = fmt::format("{} test samples  {}\n", samples, describe(scores.metrics));
  if (classes.empty()) {
    return text;
  }
  size_t width = std::string_view("class").size();
  for (const ClassScore& entry : classes) {
    width = std::max(width, entry.name.size());
  }
  text += fmt::format("\n{:{}}  precision  recall  samples\n", "class", width);
  for (const auto& [name, precision, recall, support] : classes) {
    text += fmt::format("{:{}}  {:9.3f}  {:6.3f}  {:7}\n", name, width, precision, recall, support);
  }
  text += "\nConfusion matrix: a row for each true class, a column for each predicted class.\n";
  for (size_t index = 0; index < classes.size(); ++index) {
    text += fmt::format("{:{}} {:6}\n", classes[index].name, width, fmt::join(scores.confusion[index], " "));
  }
  return text;
}

}  // namespace

void evaluate(const Paths& paths, const Params& params) {
  const Dataset dataset = read_dataset(paths.data);
  const Model model = read_model(paths.model);
  check_compatible(model, dataset);

  const Samples& test = dataset.test;
  const Array outputs = Predictor(model, step_compute(params)).outputs(test.inputs);
  const Scores scores = score(outputs, test.labels, all_rows(test.count()), model.schema.target);
  for (const auto& [name, value] : scores.metrics) {
    if (!std::isfinite(value)) {
      throw Error("the model's {} on the test samples is {}; its training has diverged", name, value);
    }
  }
  const std::vector<ClassScore> classes = score_each_class(scores, model.schema.target);

  const int64_t seen = count_also_in_training(dataset);
  const std::string overlap =
      fmt::format("{} of the {} test samples are also in the training part", seen, test.count());

  nlohmann::json report = report_json(scores, classes, test.count());
  report["train_overlap"] = seen;
  write_json(paths.out / "report.json", report);
  write_file(paths.out / "report.txt", report_text(scores, classes, test.count()) + "\n" + overlap + ".\n");
  Metrics metrics = scores.metrics;
  metrics.emplace_back("train_overlap", static_cast<double>(seen));
  report_metrics(metrics);
  log_line(fmt::format("{} test samples  {}", test.count(), describe(scores.metrics)));
  log_line(overlap);
}

}  // namespace mlbuild::trainer
