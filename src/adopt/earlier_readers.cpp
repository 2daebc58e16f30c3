#include "adopt/earlier_readers.h"

#include <fmt/format.h>

#include "base/unless_failed.h"
#include "engine/inputs/made_places.h"
#include "workspace/declarations/loader.h"

namespace mlbuild::adopt {
namespace {

/// The text with one more input in a target's table; empty if the table is not written as `add` writes them.
std::string with_input(std::string text, std::string_view name, const std::string& input) {
  const std::string line_end = contains(text, "\r\n") ? "\r\n" : "\n";
  const std::string header = fmt::format("[{}]{}", name, line_end);
  const size_t table = ("\n" + text).find("\n" + header);
  if (table == std::string::npos) {
    return {};
  }
  const size_t body = table + header.size();
  constexpr std::string_view kInputs = "\ninputs = {";
  const size_t inputs = text.find(kInputs, body - 1);
  if (inputs < text.find("\n[", body - 1)) {
    return text.insert(inputs + kInputs.size(), " " + input + ",");
  }
  return text.insert(body, "inputs = { " + input + " }" + line_end);
}

/// Leaves the file as it was unless the target still loads, as it does not with a cycle.
bool add_input(const Target& reader, const std::string& input, const Workspace& workspace) {
  const std::string path = real_path(workspace.on_disk(join_path(reader.label.package, "BUILD.toml")));
  const std::string before = read_file(path);
  const std::string after = with_input(before, reader.label.declared_name(), input);
  if (after.empty()) {
    return false;
  }
  replace_file(path, after);
  const auto loads = [&] {
    PackageSet packages(workspace, {});
    return load_graph(workspace, packages, {{Pattern::Scope::Target, reader.label}}, LoadPurpose::Build)
        .targets.size();
  };
  if (!unless_failed(loads)) {
    replace_file(path, before);
    return false;
  }
  return true;
}

}  // namespace

Strings wire_earlier_readers(const Target& added, const Graph& others, const Workspace& workspace,
                             Engine& engine) {
  Strings notes;
  std::set<std::string> done;
  for (const Target* other : others.targets) {
    const std::shared_ptr<const ObservedInputs> used = engine.last_workspace_inputs(other->label);
    for (const MadePlace& place : places_of(added)) {
      const WorkspaceView there{.covered = {place.path}};
      const auto reads_it = [&](const ObservedInput& input) {
        return input.state && input.kind != ObservedInput::Kind::Variable && there.covers(input.name);
      };
      const auto names_it = [&](const Input& input) {
        return input.is_path() && (is_within(input.path, place.path) || is_within(place.path, input.path));
      };
      const std::string label = Label{other->label.package, std::string(other->label.declared_name())}.text();
      if (std::ranges::any_of(other->inputs, names_it)) {
        notes.push_back(
            fmt::format("an input of {} is the workspace's own {}, not what this target writes there", label,
                        printable(place.path)));
      } else if (used && std::ranges::any_of(*used, reads_it) && done.insert(label + place.path).second) {
        const std::string input = place.input_for(other->label.package);
        notes.push_back(
            add_input(*other, input, workspace)
                ? fmt::format("{} reads {}, and now gets it from this target", label, printable(place.path))
                : fmt::format("{} reads {}; to get it from this target, add to its inputs: {}", label,
                              printable(place.path), input));
      }
    }
  }
  return notes;
}

}  // namespace mlbuild::adopt
