#include <algorithm>
#include <map>

#include "commands/commands.h"
#include "data/dataset.h"
#include "data/split.h"
#include "image/classes.h"
#include "image/pipeline.h"
#include "step/context.h"

namespace mlbuild::trainer {
namespace {

struct Photo {
  std::string name;
  /// Its place in the order of decoding.
  size_t slot = 0;
  std::string label;
};

/// Decodes every image into `path`, and lists them by name, so that a folder and its archive agree.
std::vector<Photo> decode_all(const fs::path& source, const Params& params, const Shape& shape,
                              const fs::path& path) {
  const ImageLabeller labeller(params);
  std::vector<Photo> photos;
  OutputFile file(path);
  const auto options = PipelineOptions::from(params, shape);
  const auto broken =
      prepare_images(source, options, [&](const std::vector<std::string>& names, const Array& images) {
        for (const std::string& name : names) {
          photos.push_back({name, photos.size(), ""});
        }
        file.write(images.bytes);
      });
  file.commit();
  std::ranges::stable_sort(photos, {}, &Photo::name);
  std::vector<std::string> names(photos.size());
  std::ranges::transform(photos, names.begin(), &Photo::name);
  std::vector<std::string> labels = labeller.labels(names, broken);
  for (size_t index = 0; index < photos.size(); ++index) {
    photos[index].label = std::move(labels[index]);
  }
  return photos;
}

std::vector<std::string> find_classes(const std::vector<Photo>& photos) {
  std::map<std::string, int> counts;
  for (const Photo& photo : photos) {
    ++counts[photo.label];
  }
  if (counts.size() < 2) {
    throw Error("every image has the label \"{}\", so there is nothing to learn", photos.front().label);
  }
  std::vector<std::string> classes;
  for (const auto& [label, count] : counts) {
    log_line(fmt::format("{}: {} images", label, count));
    classes.push_back(label);
  }
  return classes;
}

}  // namespace

void image_dataset(const Paths& paths, const Params& params) {
  const double test_fraction = params.fraction("test_fraction");
  const auto size = params.get<int64_t>("size");
  Schema schema;
  const Shape& shape = schema.preprocessing.shape = {params.get<bool>("grayscale") ? 1 : 3, size, size};

  // Beside the output, since the temporary folder may be in memory.
  const fs::path scratch_path = paths.out / "decoded";
  const std::vector<Photo> photos = decode_all(paths.images, params, shape, scratch_path);
  const MappedFile decoded(scratch_path);
  fs::remove(scratch_path);

  const std::vector<std::string>& classes = schema.target.classes = find_classes(photos);
  std::vector<int64_t> indices;
  indices.reserve(photos.size());
  for (const Photo& photo : photos) {
    indices.push_back(std::ranges::lower_bound(classes, photo.label) - classes.begin());
  }

  const auto write_part = [&](Part part, const Rows& rows) {
    std::vector<int64_t> labels(rows.size());
    std::ranges::transform(rows, labels.begin(), [&](int64_t row) { return indices[row]; });
    SampleWriter writer(paths.out, part, class_labels(std::move(labels)), ElementType::kU8, shape);
    const size_t bytes = element_count(shape);
    for (const int64_t row : rows) {
      writer.append(decoded.bytes().substr(photos[row].slot * bytes, bytes));
    }
    writer.commit();
  };
  const Split split = stratified_split(indices, test_fraction, params.get<int64_t>("seed"));
  write_part(Part::kTrain, split.kept);
  write_part(Part::kTest, split.held_out);
  write_schema(paths.out, schema);
  log_line(fmt::format("{} training and {} test images of {}", split.kept.size(), split.held_out.size(),
                       describe(shape)));
}

}  // namespace mlbuild::trainer
