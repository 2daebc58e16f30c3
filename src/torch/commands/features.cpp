#include <algorithm>

#include "commands/commands.h"
#include "data/dataset.h"
#include "data/split.h"
#include "model/runtime.h"
#include "model/weights.h"
#include "step/context.h"

namespace mlbuild::trainer {
namespace {

constexpr size_t kImagesPerChunk = 256;

void write_features(Network& backbone, const Samples& images, int64_t width, const fs::path& folder,
                    Part part) {
  const Rows rows = all_rows(images.count());
  write_samples(folder, part, images.labels, ElementType::kF32, {width}, [&](OutputFile& file) {
    for (size_t start = 0; start < rows.size(); start += kImagesPerChunk) {
      const size_t size = std::min(kImagesPerChunk, rows.size() - start);
      file.write(backbone.outputs(images.inputs, std::span(rows).subspan(start, size)).bytes);
      log_line(fmt::format("{}/{} {} images", start + size, rows.size(),
                           part == Part::kTrain ? "training" : "test"));
    }
  });
}

}  // namespace

void extract_features(const Paths& paths, const Params& params) {
  const Dataset dataset = read_dataset(paths.data);
  if (dataset.train.inputs.type != ElementType::kU8) {
    throw Error("input data: a backbone needs images, from image_dataset or idx_dataset");
  }
  Schema schema = dataset.schema;
  schema.backbone = params.get<std::string>("model");
  const auto backbone = create_backbone(schema.backbone, schema.preprocessing.shape, step_compute(params));
  load_pretrained(*backbone, paths.weights);

  const int64_t width = schema.backbone == "resnet50" ? 2048 : 512;
  write_features(*backbone, dataset.train, width, paths.out, Part::kTrain);
  write_features(*backbone, dataset.test, width, paths.out, Part::kTest);
  write_backbone(paths.out, backbone->weights());
  write_schema(paths.out, schema);
}

}  // namespace mlbuild::trainer
