#include "registry/mlflow_export.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/embedded_file.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "os/fs/draft.h"
#include "os/fs/files.h"
#include "os/process/interrupt.h"

namespace mlbuild {

extern const EmbeddedFiles mlflow_loader_files;

namespace {

using nlohmann::json;

constexpr std::string_view kCardFile = "model.json";
constexpr std::string_view kWeightsFile = "model.safetensors";
/// Where in the MLflow model the loader expects those files.
constexpr std::string_view kDataFolder = "data";
constexpr int kCardVersion = 1;
constexpr std::string_view kPython = "3.13";

using Files = std::map<std::string, Content>;

/// What the model is made of, by path. The model is the folder `root` among them.
struct Parts {
  std::string root;
  Files stored;
  std::map<std::string, std::string> written;
};

/// What model.json says that matters outside the loader.
struct Card {
  bool takes_images = false;
  bool has_convolutions = false;
  Strings classes;  ///< None for regression.
};

Card parse_card(const Registry::Found& found, const json& document) {
  if (document.at("format_version") != kCardVersion) {
    throw failure(fmt::format("{} has a model.json of format version {}, and this mlbuild exports version {}",
                              found.reference(), printable(document.at("format_version").dump()),
                              kCardVersion));
  }
  const auto network = document.at("architecture").at("model").get<std::string>();
  if (network == "module") {
    throw failure(found.reference() + " cannot be exported: its network is a custom C++ module",
                  "only mlbuild's trainer can load that code; run the model with torch_predict");
  }
  if (network == "exported") {
    throw failure(
        found.reference() + " cannot be exported to MLflow: its network is from python_network",
        "`mlbuild model serve` answers MLflow's requests, and --format docker makes an image of that");
  }
  if (!contains(Strings{"mlp", "cnn", "resnet18", "resnet50"}, network)) {
    throw failure(
        fmt::format("{} cannot be exported: its network {} is unknown", found.reference(), quote(network)));
  }
  Card card;
  card.takes_images = document.at("preprocessing").at("kind") == "image";
  card.has_convolutions = network != "mlp" || document.contains("backbone");
  if (document.at("task") != "regression") {
    document.at("classes").get_to(card.classes);
  }
  return card;
}

Card read_card(const Registry::Found& found, std::string_view text) {
  try {
    return parse_card(found, json::parse(text));
  } catch (const json::exception& error) {
    throw failure(fmt::format("{} cannot be exported: its model.json is not torch_train's: {}",
                              found.reference(), printable(error.what())));
  }
}

/// A JSON string is one in YAML too.
std::string ascii_json(const json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, json::error_handler_t::replace);
}

json output_columns(const Card& card) {
  json columns = json::array();
  const auto add = [&](const std::string& name, const char* type) {
    columns.push_back({{"name", name}, {"type", type}, {"required", true}});
  };
  add("prediction", card.classes.empty() ? "double" : "string");
  for (const std::string& name : card.classes) {
    add("probability_" + name, "double");
  }
  return columns;
}

json table_params() {
  json params = json::array();
  for (const char* name : {"decimal", "date_order"}) {
    params.push_back({{"name", name}, {"type", "string"}, {"default", ""}, {"shape", nullptr}});
  }
  return params;
}

/// Python imports a name once, so models with different loaders can share a process only under two names.
std::string loader_name() {
  Hasher hasher;
  for (const EmbeddedFile& file : mlflow_loader_files) {
    hasher.update(file.text);
  }
  return "mlbuild_model_" + hasher.finish().hex().substr(0, 8);
}

/// It declares no inputs: MLflow would enforce their names and types, and refuse what torch_predict reads.
std::string mlmodel_text(const Registry::Found& found, const Card& card) {
  return fmt::format(
      R"(flavors:
  python_function:
    loader_module: {loader}
    code: code
    data: {data}
    env:
      conda: conda.yaml
      virtualenv: python_env.yaml
    python_version: "{python}"
metadata:
  mlbuild_name: {name}
  mlbuild_version: {number}
  mlbuild_run: {run}
signature:
  inputs: null
  outputs: {outputs}
  params: {params}
)",
      fmt::arg("loader", loader_name()), fmt::arg("data", kDataFolder), fmt::arg("python", kPython),
      fmt::arg("name", ascii_json(found.name)), fmt::arg("number", found.number),
      fmt::arg("run", ascii_json(found.version.run)),
      fmt::arg("outputs", ascii_json(ascii_json(output_columns(card)))),
      fmt::arg("params", card.takes_images ? "null" : ascii_json(ascii_json(table_params()))));
}

Strings requirements(const Card& card) {
  Strings packages{"mlflow>=3,<4", "numpy>=2", "pandas>=2", "safetensors>=0.4"};
  if (card.takes_images) {
    packages.emplace_back("pillow>=11");
  }
  if (card.has_convolutions) {
    packages.emplace_back("torch>=2.6");
  }
  return packages;
}

std::string conda_text(const Strings& packages) {
  return fmt::format(R"(name: mlflow-env
channels:
  - conda-forge
dependencies:
  - python={}
  - pip
  - pip:
      - {}
)",
                     kPython, join(packages, "\n      - "));
}

std::string python_env_text() {
  return fmt::format(R"(python: "{}"
build_dependencies:
  - pip
dependencies:
  - -r requirements.txt
)",
                     kPython);
}

/// The files that make an MLflow model of torch_train's, by path: MLmodel, the environment and the loader.
std::map<std::string, std::string> describe_for_mlflow(const Registry::Found& found, std::string_view card) {
  const Card model = read_card(found, card);
  const Strings packages = requirements(model);
  std::map<std::string, std::string> files{{"MLmodel", mlmodel_text(found, model)},
                                           {"requirements.txt", join(packages, "\n") + "\n"},
                                           {"conda.yaml", conda_text(packages)},
                                           {"python_env.yaml", python_env_text()}};
  const std::string loader = loader_name();
  for (const EmbeddedFile& file : mlflow_loader_files) {
    files.emplace(fmt::format("code/{}/{}", loader, file.name), file.text);
  }
  return files;
}

Error lost(const std::string& path) {
  return failure("the store has lost " + printable(path), "run `mlbuild fsck`");
}

/// The folders that have a file of each name, but for those inside another such folder.
Strings folders_with(const Files& files, const std::vector<std::string_view>& names) {
  Strings folders;
  for (const auto& file : files) {
    const std::string_view folder = parent_path(file.first);
    const auto is_there = [&](std::string_view name) { return files.contains(join_path(folder, name)); };
    if (file_name(file.first) == names.front() && std::ranges::all_of(names, is_there)) {
      folders.emplace_back(folder);
    }
  }
  const Strings all = folders;
  for (const std::string& outer : all) {
    std::erase_if(folders,
                  [&](const std::string& folder) { return folder != outer && is_within(folder, outer); });
  }
  return folders;
}

Parts parts_of_mlflow_model(const std::vector<MadeOutput>& outputs, const std::string& root) {
  Parts parts{root, {}, {}};
  for (const MadeOutput& output : outputs) {
    const std::string path = normal_path(output.path);
    if (is_within(path, root) || is_within(root, path)) {
      parts.stored[path] = output.content;
    }
  }
  return parts;
}

Parts parts_of_trained_model(const Registry::Found& found, const Files& files, const std::string& folder,
                             Store& store) {
  const std::string card_path = join_path(folder, kCardFile);
  const std::optional<std::string> card = store.get_bytes(files.at(card_path).digest);
  if (!card) {
    throw lost(card_path);
  }
  Parts parts{"", {}, describe_for_mlflow(found, *card)};
  for (const std::string_view name : {kCardFile, kWeightsFile}) {
    parts.stored[join_path(kDataFolder, name)] = files.at(join_path(folder, name));
  }
  return parts;
}

Parts choose_parts(const Registry::Found& found, const ProvenanceBundle& bundle, Store& store) {
  const std::vector<MadeOutput>& outputs = bundle.runs.at(0).record.result.outputs;
  Files files;
  for (const MadeOutput& output : outputs) {
    bundle.for_each_file(normal_path(output.path), output.content,
                         [&](const std::string& path, const Content& file) { files[path] = file; });
  }
  const Strings ready = folders_with(files, {"MLmodel"});
  const Strings models = ready.empty() ? folders_with(files, {kCardFile, kWeightsFile}) : ready;
  const std::string hint = fmt::format("`mlbuild model get {}` gives its files", found.reference());
  if (models.empty()) {
    throw failure(found.reference() + " cannot be exported: it holds no model from torch_train or MLflow",
                  hint);
  }
  if (models.size() > 1) {
    throw failure(fmt::format("{} cannot be exported: it holds several models, in {}", found.reference(),
                              printable(join(models, ", "))),
                  hint);
  }
  return ready.empty() ? parts_of_trained_model(found, files, models[0], store)
                       : parts_of_mlflow_model(outputs, models[0]);
}

void write_parts(const Parts& parts, Store& store, const std::string& folder) {
  const auto place = [&](const std::string& name) {
    std::string path = normal_path(join_path(folder, name));
    make_folders(std::string(parent_path(path)));
    return path;
  };
  for (const auto& [name, content] : parts.stored) {
    if (!store.get_copy(content, place(name))) {
      throw lost(name);
    }
  }
  for (const auto& [name, text] : parts.written) {
    write_file(place(name), text);
  }
}

}  // namespace

void export_to_mlflow(Registry& registry, const Registry::Found& found, Store& store,
                      const std::string& folder) {
  if (link_status_of(folder).exists()) {
    throw failure(printable(folder) + " is there already", "remove it, or choose another folder with --to");
  }
  const Parts parts = choose_parts(found, registry.obtain(found.reference()), store);
  const Draft draft(store.scratch(), folder);
  write_parts(parts, store, draft.path());
  throw_if_interrupted();
  move_without_replacing(normal_path(join_path(draft.path(), parts.root)), folder);
}

}  // namespace mlbuild
