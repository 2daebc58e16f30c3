#include "action/recipe.h"

#include <algorithm>

#include "base/path.h"

namespace mlbuild {

Strings Recipe::wheel_folders() const {
  Strings folders;
  for (const std::string& option : pip_options) {
    if (option.starts_with("--find-links /")) {
      folders.push_back(option.substr(option.find('/')));
    }
  }
  return folders;
}

std::string without_digest(const std::string& pin) {
  return pin.substr(0, pin.find(" #"));
}

std::string package_name(std::string_view request) {
  if (const size_t scheme = request.find("://");
      scheme != std::string_view::npos && scheme < request.find_first_of("@ ") && !contains(request, "::")) {
    return std::string(request);
  }
  if (const size_t channel = request.find("::");
      channel != std::string_view::npos && !contains(request, " @ ")) {
    request.remove_prefix(channel + 2);
  }
  const std::string name = lowercase(request.substr(0, request.find_first_of(" \t=<>!~[;@(")));
  return replace_all(replace_all(name, "_", "-"), ".", "-");
}

std::string channel_name(std::string_view channel) {
  if (const size_t host = channel.find("://"); host != std::string_view::npos) {
    const std::string_view path = channel.substr(std::min(channel.find('/', host + 3), channel.size()));
    const std::string name(file_name(normal_path(path.substr(0, path.find('?')))));
    const size_t label = path.rfind("/label/");
    return name.empty() || file_name(parent_path(normal_path(path))) == "t" ? "top"
           : label == std::string_view::npos
               ? name
               : std::string(file_name(path.substr(0, label))) + "/label/" + name;
  }
  const bool is_place = channel.starts_with('/') || channel.starts_with('.');
  return std::string(is_place ? file_name(normal_path(channel)) : channel);
}

void PinnedEnvironment::describe(Manifest& manifest) const {
  manifest.add("environment", "declared", "");
  if (!pins.image.empty()) {
    manifest.add("environment", "image", pins.image);
  }
  if (!pins.python.empty()) {
    manifest.add("environment", "python", pins.python);
  }
  for (const std::string& pin : pins.conda) {
    const size_t name = pin.find("::") + 2;
    manifest.add("conda", pin.substr(name, pin.find('=') - name), pin);
  }
  for (const std::string& pin : pins.pip) {
    manifest.add("pip", package_name(pin), pin);
  }
  for (const std::string& variable : recipe.variables) {
    manifest.add("conda_variable", variable.substr(0, variable.find('=')), variable);
  }
}

bool PinnedEnvironment::plainly_lacks_cuda() const {
  const auto is_for_gpus = [](const std::string& pin) {
    return std::ranges::any_of(
        Strings{"cuda", "nvidia", "+cu", "-cu1", "cupy", "rocm", "gpu", "xgboost", "triton"},
        [&](const std::string& mark) { return contains(pin, mark); });
  };
  return pins.image.empty() && std::ranges::none_of(pins.conda, is_for_gpus) &&
         std::ranges::none_of(pins.pip, is_for_gpus);
}

}  // namespace mlbuild
