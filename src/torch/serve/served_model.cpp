#include "serve/served_model.h"

#include "serve/model_kinds.h"

namespace mlbuild::trainer {

std::unique_ptr<ServedModel> ServedModel::load(const fs::path& folder, const Compute& compute) {
  std::vector<fs::path> trained;
  std::vector<fs::path> archives;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (path.filename() == "model.json" && fs::exists(path.parent_path() / "model.safetensors")) {
      trained.push_back(path.parent_path());
    } else if (path.extension() == ".pt2" && entry.is_regular_file()) {
      archives.push_back(path);
    }
  }
  if (trained.size() == 1) {
    return serve_trained_model(read_model(trained[0]), compute);
  }
  if (trained.empty() && archives.size() == 1) {
    return serve_exported_program(archives[0], compute);
  }
  throw Error(
      "it must hold one model of torch_train, or one .pt2 file from torch.export.save, and has {} and {}",
      trained.size(), archives.size());
}

Array concatenated(const std::vector<const Array*>& arrays) {
  if (arrays.size() == 1) {
    return *arrays[0];
  }
  Shape shape = arrays.at(0)->shape;
  shape[0] = 0;
  std::vector<char> bytes;
  for (const Array* array : arrays) {
    shape[0] += array->rows();
    bytes.insert(bytes.end(), array->bytes.begin(), array->bytes.end());
  }
  return Array::of(arrays[0]->type, std::move(shape), std::move(bytes));
}

Array rows_of(const Array& array, int64_t first, int64_t count) {
  Array part = array;
  const size_t size = array.bytes.size() / array.rows();
  part.shape[0] = count;
  part.bytes = array.bytes.substr(first * size, count * size);
  return part;
}

void require_sample_count(int64_t count, int64_t most) {
  if (count < 1) {
    throw Error("the request has no samples");
  }
  if (count > most) {
    throw TooLarge("the request has {} samples, and the limit is {}", count, most);
  }
}

}  // namespace mlbuild::trainer
