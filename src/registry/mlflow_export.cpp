#include "registry/mlflow_export.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "os/fs/draft.h"
#include "os/fs/files.h"
#include "os/process/interrupt.h"
#include "registry/mlflow_description.h"

namespace mlbuild {
namespace {

constexpr std::string_view kCardFile = "model.json";
constexpr std::string_view kWeightsFile = "model.safetensors";

using Files = std::map<std::string, Content>;

/// What the model is made of, by path. The model is the folder `root` among them.
struct Parts {
  std::string root;
  Files stored;
  std::map<std::string, std::string> written;
};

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
  std::erase_if(folders, [&](const std::string& folder) {
    const auto holds_it = [&](const std::string& other) {
      return other != folder && is_within(folder, other);
    };
    return std::ranges::any_of(all, holds_it);
  });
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
    parts.stored[join_path(kMlflowDataFolder, name)] = files.at(join_path(folder, name));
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
