#include <algorithm>

#include "commands/commands.h"
#include "data/dataset.h"
#include "data/idx.h"
#include "step/context.h"

namespace mlbuild::trainer {
namespace {

Samples read_part(const fs::path& images, const fs::path& labels) {
  Samples samples{read_idx_images(images), class_labels(read_idx_labels(labels))};
  if (samples.labels.rows() != samples.count()) {
    throw Error("{} has {} images, but {} has {} labels", display_name(images), samples.count(),
                display_name(labels), samples.labels.rows());
  }
  return samples;
}

int64_t largest_label(const Samples& samples) {
  const auto* labels = samples.labels.data<int64_t>();
  return *std::max_element(labels, labels + samples.count());
}

}  // namespace

void idx_dataset(const Paths& paths, const Params& params) {
  const Samples train = read_part(paths.train_images, paths.train_labels);
  const Samples test = read_part(paths.test_images, paths.test_labels);
  Schema schema;
  schema.preprocessing.shape = train.inputs.row_shape();
  if (test.inputs.row_shape() != schema.preprocessing.shape) {
    throw Error("the images in {} are {}, but those in {} are {}", display_name(paths.train_images),
                describe(schema.preprocessing.shape), display_name(paths.test_images),
                describe(test.inputs.row_shape()));
  }

  const int64_t largest = std::max(largest_label(train), largest_label(test));
  std::vector<std::string>& classes = schema.target.classes;
  classes = params.strings("classes");
  if (classes.empty()) {
    for (int64_t label = 0; label <= largest; ++label) {
      classes.push_back(std::to_string(label));
    }
  }
  if (largest >= std::ssize(classes)) {
    throw Error("param classes has {} names, but the labels run from 0 to {}", classes.size(), largest);
  }
  for (const std::string& name : classes) {
    if (std::ranges::count(classes, name) > 1) {
      throw Error("param classes has \"{}\" twice; give each label a name of its own", name);
    }
  }

  write_schema(paths.out, schema);
  write_samples(paths.out, Part::kTrain, train);
  write_samples(paths.out, Part::kTest, test);
  log_line(fmt::format("{} training and {} test images of {}, in {} classes", train.count(), test.count(),
                       describe(schema.preprocessing.shape), classes.size()));
}

}  // namespace mlbuild::trainer
