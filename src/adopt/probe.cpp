#include "adopt/probe.h"

#include <fmt/format.h>

#include "base/path.h"

namespace mlbuild::adopt {

std::vector<BuiltPlace> made_places(const std::string& package,
                                    const std::vector<const TargetReport*>& reports) {
  std::vector<TargetId> targets;
  for (TargetId id = 0; id < reports.size(); ++id) {
    if (reports[id]->target->label.member().empty()) {
      targets.push_back(id);
    }
  }
  std::ranges::sort(targets, std::greater(), [&](TargetId id) {
    return std::pair(reports[id]->target->label.package == package, reports[id]->target->location.line);
  });
  std::vector<BuiltPlace> places;
  for (const TargetId id : targets) {
    const Target& target = *reports[id]->target;
    // The outputs of this folder's targets can be named by their paths, wherever they were written.
    for (const MadePlace& place :
         target.label.package == package
             ? transformed(target.outputs, std::bind_front(place_of, std::cref(target)))
             : places_of(target)) {
      const auto overlaps = [&](const MadePlace& other) {
        return is_within(place.path, other.path) || is_within(other.path, place.path);
      };
      if (std::ranges::none_of(places, overlaps) && !is_within(package, place.path)) {
        places.push_back({place, id, reports[id]->status == Status::Cached});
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

Target probe_for(const Request& request, const std::vector<BuiltPlace>& places, const Variables& variables) {
  Target probe{.label = request.label, .command = {{request.script}}, .read_patterns = {SourcePattern()}};
  for (const Named<std::string>& path : request.outside) {
    put_named(probe.inputs, {.name = path.name, .path = path.value});
  }
  for (const BuiltPlace& place : places) {
    if (place.is_built) {
      put_named(probe.inputs, {.name = fmt::format("{}--{}", place.producer, place.output),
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
