#include "exec/hints.h"

#include <fmt/format.h>

#include "base/path.h"
#include "environment/recipe.h"

namespace mlbuild {
namespace {

constexpr size_t kMostHints = 4;

bool tried_network(const FailureScene& scene) {
  const auto said = [&](std::string_view words) { return contains(scene.log_tail, words); };
  return std::ranges::any_of(scene.trace,
                             [](const Access& access) { return access.kind == Access::Kind::Network; }) ||
         said("Network is unreachable") || said("Could not resolve host") ||
         said("failure in name resolution");
}

/// The paths that the step asked for, latest first. Without a trace, the words of its log stand in.
Strings wanted_paths(const FailureScene& scene) {
  Strings paths;
  for (const Access& access : scene.trace) {
    if (access.kind == Access::Kind::Missing || access.kind == Access::Kind::Lookup) {
      paths.push_back(normal_path(access.path));
    }
  }
  std::string words(scene.trace.empty() ? scene.log_tail : "");
  std::ranges::replace_if(words, [](char letter) { return contains("\n\t'\":", {&letter, 1}); }, ' ');
  const std::string package = join_path(scene.work_tree, scene.action.target->package());
  for (const std::string_view word : split(words, ' ')) {
    paths.push_back(normal_path(word.starts_with('/') ? std::string(word) : join_path(package, word)));
    paths.push_back(paths.back() + ".py");
  }
  std::ranges::reverse(paths);
  return paths;
}

bool is_declared(const std::string& path, const Target& target) {
  return std::ranges::any_of(
             target.sources,
             [&](const std::string& source) { return is_within(path, source) || is_within(source, path); }) ||
         is_within(target.package(), path);
}

std::string hint_for(const std::string& wanted, const FailureScene& scene) {
  const Target& target = *scene.action.target;
  const std::string label = target.label.text();
  if (is_within(wanted, scene.work_tree)) {
    std::string path(path_below(wanted, scene.work_tree));
    if (file_name(path) == "__init__.py") {
      path = std::string(parent_path(path));
    }
    const FileStatus status = status_of(join_path(scene.root, path));
    if (!status.exists() || is_declared(path, target) || contains(path, "__pycache__") ||
        is_never_a_source(file_name(path)) || file_name(path) == ".python-version") {
      return {};
    }
    const std::string entry = quote(relative_path(path, target.package()) + (status.is_folder() ? "/" : ""));
    return fmt::format("the step looked for {}, which it does not declare; add it to {}: srcs = [{}]", entry,
                       label, entry);
  }
  const bool mentioned = contains(scene.log_tail, file_name(wanted)) || is_within(wanted, scene.root);
  const bool is_hidden = !scene.view.shows(wanted) &&
                         !is_within(wanted, parent_path(parent_path(scene.work_tree))) &&
                         !is_within(wanted, "/proc") && !is_within(wanted, "/dev");
  if (!mentioned || !is_hidden || !status_of(wanted).is_file()) {
    return {};
  }
  const std::string entry =
      is_within(wanted, scene.root) ? "//" + std::string(path_below(wanted, scene.root)) : wanted;
  return fmt::format(
      "the step looked for {}, which is hidden from it; add to {}: inputs = {{ name = {} }}, and use "
      "${{{{inputs.name}}}}",
      printable(wanted), label, quote(entry));
}

}  // namespace

Strings declaration_hints(const FailureScene& scene) {
  Strings hints;
  for (const std::string& path : wanted_paths(scene)) {
    if (std::string hint = hint_for(path, scene); !hint.empty() && !contains(hints, hint)) {
      hints.push_back(std::move(hint));
    }
    if (hints.size() == kMostHints) {
      break;
    }
  }
  const bool lacks_module = hints.empty() && contains(scene.log_tail, "No module named");
  if (lacks_module && scene.action.environment) {
    hints.push_back(fmt::format("a step sees the packages of its environment, {}; put your own code in srcs",
                                printable(scene.action.environment->recipe.name)));
  } else if (lacks_module) {
    hints.emplace_back(
        "a step sees the packages of the python on PATH, but not your PYTHONPATH, `pip install --user` or "
        "`pip install -e`; put your own code in srcs, with env.PYTHONPATH if need be");
  }
  if (contains(scene.log_tail, "$'\\r'") || contains(scene.log_tail, "\\r': No such file") ||
      contains(scene.log_tail, "^M: bad interpreter")) {
    hints.emplace_back(
        "a script has Windows line ends, which the shell takes as text; convert it with dos2unix");
  }
  const Target& target = *scene.action.target;
  if (const auto* path = find_named(target.env, "PATH"); path != nullptr && contains(path->value, "$PATH")) {
    hints.emplace_back("env.PATH is taken as it is written; to add to PATH, do so in the command");
  }
  if (!target.network && tried_network(scene)) {
    hints.push_back(
        fmt::format("the step tried to reach the network; to allow that, add to {}: network = true",
                    target.label.text()));
  }
  return hints;
}

}  // namespace mlbuild
