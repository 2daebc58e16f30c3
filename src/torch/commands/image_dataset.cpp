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

/// In the order of their names, so that a folder and its archive agree.
struct Photos {
  /// The place of each in the order of decoding.
  Rows slots;
  std::vector<std::string> labels;
};

/// Decodes every image into `path`.
Photos decode_all(const fs::path& source, const Params& params, const Shape& shape, const fs::path& path) {
  const ImageLabeller labeller(params);
  std::vector<std::string> names;
  OutputFile file(path);
  const auto broken =
      prepare_images(source, shape, params, [&](const std::vector<std::string>& chunk, const Array& images) {
        names.insert(names.end(), chunk.begin(), chunk.end());
        file.write(images.bytes);
      });
  file.commit();
  Rows slots = all_rows(std::ssize(names));
  std::ranges::stable_sort(slots, {}, [&](int64_t slot) { return std::string_view(names[slot]); });
  std::ranges::sort(names);
  return {std::move(slots), labeller.labels(names, broken)};
}

std::vector<std::string> find_classes(const std::vector<std::string>& labels) {
  std::map<std::string, int> counts;
  for (const std::string& label : labels) {
    ++counts[label];
  }
  if (counts.size() < 2) {
    throw Error("every image has the label \"{}\", so there is nothing to learn", labels.front());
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
  const Photos photos = decode_all(paths.images, params, shape, scratch_path);
  const MappedFile decoded(scratch_path);
  fs::remove(scratch_path);

  const std::vector<std::string>& classes = schema.target.classes = find_classes(photos.labels);
  std::vector<int64_t> indices;
  indices.reserve(photos.labels.size());
  for (const std::string& label : photos.labels) {
    indices.push_back(std::ranges::lower_bound(classes, label) - classes.begin());
  }

  const auto write_part = [&](Part part, const Rows& rows) {
    std::vector<int64_t> labels(rows.size());
    std::ranges::transform(rows, labels.begin(), [&](int64_t row) { return indices[row]; });
    const size_t bytes = element_count(shape);
    write_samples(paths.out, part, class_labels(std::move(labels)), ElementType::kU8, shape,
                  [&](OutputFile& file) {
                    for (const int64_t row : rows) {
                      file.write(decoded.bytes().substr(photos.slots[row] * bytes, bytes));
                    }
                  });
  };
  const Split split = stratified_split(indices, test_fraction, params.get<int64_t>("seed"));
  write_part(Part::kTrain, split.kept);
  write_part(Part::kTest, split.held_out);
  write_schema(paths.out, schema);
  log_line(fmt::format("{} training and {} test images of {}", split.kept.size(), split.held_out.size(),
                       describe(shape)));
}

}  // namespace mlbuild::trainer
