#include <fmt/format.h>

#include "cli/building/request.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"

namespace mlbuild::cli {
namespace {

std::string shown(const Target* target) {
  return printable(target->label.text());
}

void print_text(const Graph& graph) {
  for (const Target* target : graph.targets) {
    fmt::print("{}\n", shown(target));
    for (const TargetId dependency : target->dependencies()) {
      fmt::print("  <- {}\n", shown(graph.targets[dependency]));
    }
  }
}

void print_dot(const Graph& graph) {
  fmt::print("digraph mlbuild {{\n  rankdir=LR;\n  node [shape=box];\n");
  for (const Target* target : graph.targets) {
    fmt::print("  {};\n", quote(shown(target)));
    for (const TargetId dependency : target->dependencies()) {
      fmt::print("  {} -> {};\n", quote(shown(graph.targets[dependency])), quote(shown(target)));
    }
  }
  fmt::print("}}\n");
}

void print_mermaid(const Graph& graph) {
  fmt::print("flowchart LR\n");
  for (size_t id = 0; id < graph.targets.size(); ++id) {
    std::string text;
    for (const char letter : shown(graph.targets[id])) {
      text += contains("\"#&<>`\\", {&letter, 1}) ? fmt::format("#{};", static_cast<int>(letter))
                                                  : std::string(1, letter);
    }
    fmt::print("  n{}[\"{}\"]\n", id, text);
    for (const TargetId dependency : graph.targets[id]->dependencies()) {
      fmt::print("  n{} --> n{}\n", dependency, id);
    }
  }
}

void print_graph_json(const Graph& graph) {
  Json targets = Json::object();
  for (const Target* target : graph.targets) {
    const Strings needs =
        transformed(target->dependencies(), [&](TargetId id) { return graph.targets[id]->label.text(); });
    targets[target->label.text()] = {{"dependencies", needs}};
  }
  print_json({{"targets", targets}});
}

int graph(const Arguments& arguments) {
  const std::vector<Named<void (*)(const Graph&)>> formats{
      {"text", print_text}, {"dot", print_dot}, {"mermaid", print_mermaid}};
  const std::string name = arguments.value("--format").value_or("text");
  const auto* format = find_named(formats, name);
  if (format == nullptr) {
    throw usage_error("there is no format " + quote(name), choice_hint(name, names_of(formats)));
  }
  const Workspace workspace = Workspace::find();
  PackageSet packages(workspace, overrides_of(arguments, workspace));
  const Graph loaded = load_graph(workspace, packages, patterns_of(arguments, workspace), LoadPurpose::Draw);
  if (arguments.json()) {
    print_graph_json(loaded);
  } else {
    format->value(loaded);
  }
  return 0;
}

}  // namespace

CommandSpec graph_command() {
  return {"graph",
          "Draw what depends on what",
          "[PATTERN...]",
          {{"--format", "FORMAT", "text, dot or mermaid"}, kSetOption},
          {"mlbuild graph //models:fashion_test", "mlbuild graph --format dot | dot -Tsvg > graph.svg"},
          graph};
}

}  // namespace mlbuild::cli
