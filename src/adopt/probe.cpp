#include "adopt/probe.h"

#include <fmt/format.h>

#include "base/path.h"
#include "engine/readable_files.h"

namespace mlbuild::adopt {

std::vector<MadePlace> made_places(const std::string& package,
                                   const std::vector<const TargetReport*>& reports) {
  std::vector<TargetId> targets;
  for (TargetId id = 0; id < reports.size(); ++id) {
    if (const Label& label = reports[id]->target->label; label.package == package && label.member().empty()) {
      targets.push_back(id);
    }
  }
  std::ranges::sort(targets, std::greater(), [&](TargetId id) { return reports[id]->target->location.line; });
  std::vector<MadePlace> places;
  for (const TargetId id : targets) {
    const Target& target = *reports[id]->target;
    for (const Output& output : target.outputs) {
      const bool has_fixed_place = !output.from.empty() && !contains(output.from, "*");
      const std::string path = normal_path(join_path(package, has_fixed_place ? output.from : output.path));
      const auto overlaps = [&](const MadePlace& other) {
        return is_within(path, other.path) || is_within(other.path, path);
      };
      if (std::ranges::none_of(places, overlaps)) {
        places.push_back({path, target.label, id, output.name, target.outputs.size() == 1,
                          reports[id]->status == Status::Cached});
      }
    }
  }
  return places;
}

bool is_clutter(std::string_view path) {
  static const Strings names{".DS_Store",   ".idea",       ".vscode", ".pytest_cache",
                             ".mypy_cache", ".ruff_cache", ".dvc",    "nohup.out"};
  return std::ranges::any_of(split(path, '/'), [](std::string_view name) {
    return contains(names, name) || name.ends_with(".egg-info") || name.ends_with(".pyc");
  });
}

Strings ignored_paths(const Workspace& workspace, FileDigests& digests) {
  ReadableFiles files = scan_readable(workspace, {SourcePattern()}, GitIgnore(workspace.root), digests);
  for (const TreeEntry& entry : *files.tree) {
    if (entry.content.is_folder() && list_folder(join_path(workspace.root, entry.path)).empty()) {
      files.ignored.push_back(entry.path);
    }
  }
  std::erase_if(files.ignored, is_clutter);
  return std::move(files.ignored);
}

Target probe_for(const Request& request, const std::vector<MadePlace>& places, const Variables& variables) {
  Target probe{.label = request.label, .command = {{request.script}}, .read_patterns = {SourcePattern()}};
  for (const Named<std::string>& path : request.outside) {
    put_named(probe.inputs, {.name = path.name, .path = path.value});
  }
  for (const MadePlace& place : places) {
    if (place.is_built) {
      put_named(probe.inputs, {.name = fmt::format("{}--{}", place.label.name, place.output),
                               .label = OutputLabel{place.label, place.output},
                               .producers = {place.producer},
                               .at = place.path});
    }
  }
  probe.env = request.env;
  put_named(probe.env, {"WANDB_MODE", "offline", {}});
  put_named(probe.env, {"WANDB_ERROR_REPORTING", "false", {}});
  // These download outside Python, where the purpose of a connection is not known.
  put_named(probe.env, {"HF_HUB_DISABLE_XET", "1", {}});
  put_named(probe.env, {"HF_HUB_ENABLE_HF_TRANSFER", "0", {}});
  probe.pass_env = request.pass_env;
  probe.pass_env.insert(probe.pass_env.end(), {"HF_ENDPOINT", "HF_HUB_*"});
  sort_unique(probe.pass_env);
  probe.secrets = request.secrets;
  if (variables.find("HF_TOKEN")) {
    probe.secrets.emplace_back("HF_TOKEN");
  }
  sort_unique(probe.secrets);
  probe.resources = {request.cpus, request.gpus.value_or(Resources::kGpuIfAny)};
  probe.network = true;
  return probe;
}

}  // namespace mlbuild::adopt
