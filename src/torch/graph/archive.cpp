#include "graph/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <nlohmann/json.hpp>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

using nlohmann::json;
using Files = std::map<std::string, std::shared_ptr<const std::string>>;

/// By their paths below the archive's one folder.
Files unzip(std::string_view bytes) {
  constexpr size_t kMostGrowth = 100;  // PyTorch does not compress, but a user may have.
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  archive_read_support_format_zip_seekable(reader.get());
  if (archive_read_open_memory(reader.get(), bytes.data(), bytes.size()) != ARCHIVE_OK) {
    throw Error("it is not a zip file, as torch.export.save writes");
  }
  Files files;
  size_t room = kMostGrowth * bytes.size();
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    const char* path = status == ARCHIVE_OK ? archive_entry_pathname(entry) : nullptr;
    const auto size = static_cast<size_t>(path == nullptr ? 0 : archive_entry_size(entry));
    if (path == nullptr || size > room) {
      throw Error("the zip file is damaged");
    }
    room -= size;
    // Asking for one byte more reaches the end, where the checksum is tested.
    std::string content(size + 1, '\0');
    if (archive_read_data(reader.get(), content.data(), content.size()) != static_cast<la_ssize_t>(size)) {
      throw Error("{} in the zip file is damaged", path);
    }
    content.pop_back();
    const std::string name = path;
    files[name.substr(name.find('/') + 1)] = std::make_shared<const std::string>(std::move(content));
  }
  return files;
}

const std::shared_ptr<const std::string>& file_in(const Files& files, const std::string& name) {
  if (!files.contains(name)) {
    throw Error("it has no {}; save it with torch.export.save, in PyTorch 2.9 or later", name);
  }
  return files.at(name);
}

json json_in(const Files& files, const std::string& name) {
  return json::parse(*file_in(files, name));
}

Shape integers_of(const json& list) {
  Shape integers;
  for (const json& item : list) {
    integers.push_back(item.at("as_int"));
  }
  return integers;
}

bool lies_in_storage(const StoredTensor& tensor) {
  const auto elements = static_cast<int64_t>(tensor.storage->size()) / element_size(tensor.type);
  int64_t last = tensor.offset;
  bool is_empty = false;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    int64_t reach = 0;
    if (tensor.shape[axis] < 0 || tensor.strides[axis] < 0 ||
        __builtin_mul_overflow(std::max<int64_t>(tensor.shape[axis] - 1, 0), tensor.strides[axis], &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      return false;
    }
    is_empty = is_empty || tensor.shape[axis] == 0;
  }
  return tensor.offset >= 0 && (is_empty || last < elements);
}

/// `kind` is "weights" or "constants".
StoredTensors read_tensors(const Files& files, const std::string& start, const std::string& kind) {
  const std::string folder = start + "data/" + kind + "/";
  const json config = json_in(files, folder + "model_" + kind + "_config.json");
  StoredTensors tensors;
  for (const auto& [name, entry] : config.at("config").items()) {
    if (entry.at("use_pickle").get<bool>()) {
      throw Error("{} is pickled, and the trainer reads only plain tensors", name);
    }
    const json& meta = entry.at("tensor_meta");
    const StoredTensor& tensor =
        tensors[name] = {file_in(files, folder + entry.at("path_name").get<std::string>()),
                         element_type_of(meta.at("dtype")), integers_of(meta.at("sizes")),
                         integers_of(meta.at("strides")), meta.at("storage_offset").at("as_int")};
    if (tensor.shape.size() != tensor.strides.size() || !lies_in_storage(tensor)) {
      throw Error("the tensor {} does not lie within its bytes", name);
    }
  }
  return tensors;
}

void require_tensors(const std::vector<std::string>& names, const StoredTensors& weights,
                     const StoredTensors& constants) {
  for (const std::string& name : names) {
    if (!weights.contains(name) && !constants.contains(name) && !(name.empty() && &weights != &constants)) {
      throw Error("it lacks the tensor \"{}\"", name);
    }
  }
}

TrainingRecipe read_recipe(const Files& files, const StoredTensors& weights) {
  const json recipe = json_in(files, "extra/mlbuild.json");
  if (const int version = recipe.at("format_version"); version != 1) {
    throw Error("a newer mlbuild exported it, in format {}", version);
  }
  TrainingRecipe training{parse_program(json_in(files, "extra/training/models/model.json")),
                          read_tensors(files, "extra/training/", "constants"),
                          recipe.at("trained"),
                          parse_graph(recipe.at("first_weights")),
                          recipe.at("drawn"),
                          recipe.at("seed")};
  require_tensors(training.program.tensor_names, weights, training.constants);
  require_tensors(training.trained, weights, weights);
  require_tensors(training.drawn, weights, weights);
  return training;
}

}  // namespace

ExportedNetwork read_archive(std::string_view bytes) {
  const Files files = unzip(bytes);
  try {
    ExportedNetwork network{parse_program(json_in(files, "models/model.json")),
                            read_tensors(files, "", "weights"), read_tensors(files, "", "constants"),
                            std::nullopt};
    require_tensors(network.program.tensor_names, network.weights, network.constants);
    if (files.contains("extra/mlbuild.json")) {
      network.training = read_recipe(files, network.weights);
    }
    return network;
  } catch (const json::exception& error) {
    throw Error("its JSON is not torch.export's: {}", error.what());
  }
}

}  // namespace mlbuild::trainer
