#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "commands/commands.h"
#include "data/dataset.h"
#include "data/split.h"
#include "image/pipeline.h"
#include "step/context.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

struct Photo {
  std::string name;
  /// Its place in the order of decoding.
  size_t slot = 0;
  std::string label;
};

/// Finds a label in an image's file name or, if the pattern has a slash, in its path.
class LabelPattern {
 public:
  explicit LabelPattern(const std::string& text) : pattern_(text, RE2::Quiet) {
    if (!pattern_.ok()) {
      throw Error("param label_pattern is not an RE2 pattern: {}", pattern_.error());
    }
    if (pattern_.NumberOfCapturingGroups() != 1) {
      throw Error("param label_pattern needs exactly one group, around the label, as in '^(cat|dog)'");
    }
  }

  std::string label_of(const std::string& name) const {
    const bool sees_folders = pattern_.pattern().find('/') != std::string::npos;
    std::string label;
    if (!RE2::PartialMatch(sees_folders ? name : display_name(name), pattern_, &label) || label.empty()) {
      throw Error("{}: param label_pattern, '{}', finds no label in this name", name, pattern_.pattern());
    }
    return label;
  }

 private:
  RE2 pattern_;
};

bool names_a_split(const std::string& folder) {
  static const std::set<std::string> names = {"train", "training", "test",      "testing",
                                              "val",   "valid",    "validation"};
  return names.contains(fold(folder));
}

/// Labels each of the sorted photos by the first folder below those that they all share.
void label_by_folder(std::vector<Photo>& photos) {
  const std::string& first = photos.front().name;
  const size_t shared = std::ranges::mismatch(first, photos.back().name).in1 - first.begin();
  const size_t last_shared_slash = first.substr(0, shared).rfind('/');
  const size_t start = last_shared_slash == std::string::npos ? 0 : last_shared_slash + 1;
  for (Photo& photo : photos) {
    const size_t end = photo.name.find('/', start);
    if (end == std::string::npos) {
      throw Error(
          "{} is not in a class folder; give each of two or more classes a folder, or set the param "
          "label_pattern to take labels from file names",
          photo.name);
    }
    photo.label = photo.name.substr(start, end - start);
  }
  if (std::ranges::all_of(photos, names_a_split, &Photo::label)) {
    throw Error(
        "the folders {} and {} look like splits, not classes; give one of them, or pool them with "
        "label_pattern = '([^/]+)/[^/]+$'",
        photos.front().label, photos.back().label);
  }
}

/// Decodes every image into `path`, and lists them by name, so that a folder and its archive agree.
std::vector<Photo> decode_all(const fs::path& source, const Params& params, const Shape& shape,
                              const fs::path& path) {
  std::optional<LabelPattern> pattern;
  if (const auto text = params.find<std::string>("label_pattern")) {
    pattern.emplace(*text);
  }
  std::vector<Photo> photos;
  OutputFile file(path);
  const PipelineOptions options{shape, given_cpus(), params.get<bool>("skip_broken")};
  prepare_images(source, options, [&](const std::vector<std::string>& names, const Array& images) {
    for (const std::string& name : names) {
      photos.push_back({name, photos.size(), pattern ? pattern->label_of(name) : ""});
    }
    file.write(images.bytes);
  });
  file.commit();
  std::ranges::stable_sort(photos, {}, &Photo::name);
  if (!pattern) {
    label_by_folder(photos);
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
