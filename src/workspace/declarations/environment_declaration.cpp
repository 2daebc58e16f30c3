#include "workspace/declarations/environment_declaration.h"

#include <fmt/format.h>

#include "workspace/declarations/declaration.h"
#include "workspace/declarations/package_set.h"
#include "workspace/toml_file.h"

namespace mlbuild {
namespace {

using Kind = EnvironmentPart::Kind;

void add_part(Target& target, std::string_view key, const std::string& text, std::string_view package,
              const Location& location) {
  const auto refuse = [&](std::string_view problem, std::string hint = {}) {
    return target.error(location, fmt::format("{} is {}, {}", key, quote(text), problem), std::move(hint));
  };
  EnvironmentPart part{Kind::Image, text, location};
  if (key == "base") {
    const Strings curated{"pytorch-cpu", "pytorch-cuda", "pytorch-cuda12"};
    const std::optional<OutputLabel> label = parse_label(text, package);
    if (!label && !contains(curated, text)) {
      throw refuse("which is neither a label nor a curated environment", choice_hint(text, curated));
    }
    part = {label ? Kind::Base : Kind::Curated, label ? label->label.text() : text, location};
  } else if (text.empty() || text.starts_with('-') || (key != "image" && looks_like_label(text))) {
    throw refuse(key == "image" ? "which names no image" : "which is not a file of the workspace");
  } else if (key != "image" || text.ends_with(".sif")) {
    part.kind = key == "conda"          ? Kind::Conda
                : key == "requirements" ? Kind::Requirements
                : key == "pyproject"    ? Kind::Pyproject
                : key == "pixi"         ? Kind::Pixi
                : key == "image"        ? Kind::ImageFile
                                        : Kind::Dockerfile;
    part.text = resolve_path(text, package);
  }
  // What is extended comes first.
  auto& parts = target.environment_parts;
  parts.insert(key == "base" ? parts.begin() : parts.end(), std::move(part));
}

void require_sound_parts(const Target& target, const Location& location) {
  if (target.environment_parts.empty() ||
      std::ranges::count_if(target.environment_parts, &EnvironmentPart::is_image) > 1) {
    throw declaration_error(location, target.label.text() +
                                          " needs an environment with conda, requirements, pyproject, pixi, "
                                          "base, or one of image and dockerfile");
  }
}

}  // namespace

void read_environment(const Setting& setting, std::string_view package, Target& target) {
  target.environment = Target::Environment::Declared;
  target.environment_parts.clear();
  if (setting.node().is_string()) {
    add_part(target, "base", setting.string(), package, setting.location());
    return;
  }
  const toml::table& table = setting.table_of(
      {"conda", "requirements", "pyproject", "pixi", "image", "dockerfile", "base", "builtin"});
  if (const toml::node* builtin = table.get("builtin")) {
    if (setting.part(*builtin, "builtin").string() != "torch" || table.size() != 1) {
      throw setting.error("can only have builtin = \"torch\", by itself");
    }
    target.environment = Target::Environment::Trainer;
    return;
  }
  for (const auto& [key, node] : table) {
    add_part(target, key.str(), setting.part(node, key.str()).string(), package, location_of(node));
  }
  require_sound_parts(target, setting.location());
}

void interpret_environment(Target& target) {
  target.environment = Target::Environment::Declared;
  for (const Input& input : target.inputs) {
    if (!input.absent) {
      const std::string text = input.label ? input.label->label.text() : input.path;
      add_part(target, input.name, text, "", input.location);
    }
  }
  for (const Named<Value>& param : target.params) {
    add_part(target, param.name, param.value.text, target.label.package, param.location);
  }
  require_sound_parts(target, target.location);
}

void expand_environment(Target& target, PackageSet& packages) {
  std::vector<EnvironmentPart>& parts = target.environment_parts;
  for (Strings followed; !parts.empty() && parts[0].kind == Kind::Base;) {
    const EnvironmentPart base = parts[0];
    if (contains(followed, base.text)) {
      throw declaration_error(base.location, fmt::format("environments extend each other: {} -> {}",
                                                         join(followed, " -> "), base.text));
    }
    followed.push_back(base.text);
    const Target& named = packages.find(parse_label(base.text, "").value().label, base.location)[0].target;
    if (named.kind != Target::Kind::Environment) {
      throw declaration_error(base.location, base.text + " is not an environment",
                              "one has rule = \"environment\"");
    }
    const std::vector<EnvironmentPart> inherited = named.environment_parts;
    parts.insert(parts.erase(parts.begin()), inherited.begin(), inherited.end());
    if (&named != &target) {
      target.add_reads(named.reads);
    }
  }
}

}  // namespace mlbuild
