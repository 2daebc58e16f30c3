#include "graph/passes.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace mlbuild::trainer {
namespace {

/// "conv2d" for "aten.conv2d.default".
std::string_view name_of(const Node& node) {
  const std::string_view rest = std::string_view(node.target).substr(node.target.find('.') + 1);
  return rest.substr(0, rest.find('.'));
}

bool is_one_of(const Node& node, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name_of(node)) != names.end();
}

bool writes_in_place(const Node& node) {
  return (name_of(node).ends_with('_') && !name_of(node).ends_with("__")) ||
         name_of(node).starts_with("__i") || node.target.ends_with(".out");
}

/// The value that is its first input, or -1.
int64_t first_input(const Node& node) {
  return !node.inputs.empty() && node.inputs[0].second.kind == Argument::Kind::kValue
             ? node.inputs[0].second.integer
             : -1;
}

/// For each value, the node that makes it as its only output, if just one input reads it.
std::vector<Node*> makers_for_one_reader(Graph& graph) {
  std::vector<int> uses(graph.values);
  std::vector<Node*> makers(graph.values);
  const auto count = [&](int64_t value) { ++uses[value]; };
  for (const Node& node : graph.nodes) {
    for (const auto& [name, argument] : node.inputs) {
      for_each_value(argument, count);
    }
  }
  for (const Argument& output : graph.outputs) {
    for_each_value(output, count);
  }
  for (Node& node : graph.nodes) {
    if (node.outputs.size() == 1 && node.outputs[0].kind == Argument::Kind::kValue &&
        uses[node.outputs[0].integer] == 1) {
      makers[node.outputs[0].integer] = &node;
    }
  }
  return makers;
}

/// A ReLU moves behind the max pooling that follows it, where it has fewer values. And it overwrites a new
/// tensor that nothing else reads, not even the backward pass.
void cheapen_relus(Graph& graph) {
  const std::vector<Node*> makers = makers_for_one_reader(graph);
  const auto maker_of_input = [&](const Node& node) {
    return first_input(node) < 0 ? nullptr : makers[first_input(node)];
  };
  for (Node& relu : graph.nodes) {
    const Node* maker = maker_of_input(relu);
    if (!is_one_of(relu, {"relu", "relu_"}) || maker == nullptr ||
        !is_one_of(*maker, {"conv1d", "conv2d", "conv3d", "batch_norm", "add", "max_pool2d"})) {
      continue;
    }
    relu.target = "aten.relu_.default";
    Node* next = &relu == &graph.nodes.back() ? nullptr : &relu + 1;
    if (next != nullptr && next->target == "aten.max_pool2d.default" && maker_of_input(*next) == &relu &&
        next->outputs.size() == 1) {
      std::swap(relu.inputs[0].second, next->inputs[0].second);
      std::swap(relu.target, next->target);
      std::swap(relu.inputs, next->inputs);
    }
  }
}

/// Whether its images may lie in memory with each pixel's channels together, which is how convolutions are
/// fastest. They may not if the graph can tell: by strides, or by writing through a view that would be a
/// copy.
bool suits_channels_last(const Graph& graph) {
  // Values that may share memory have one root.
  std::vector<int64_t> roots(graph.values);
  std::iota(roots.begin(), roots.end(), 0);
  std::set<int64_t> reshaped;
  bool convolves = false;
  for (const Node& node : graph.nodes) {
    const int64_t root = first_input(node) < 0 ? -1 : roots[first_input(node)];
    const bool has_graph =
        std::ranges::any_of(node.inputs, [](const auto& input) { return input.second.graph != nullptr; });
    if (has_graph || node.target.find("stride") != std::string::npos || node.target == "aten.view.dtype" ||
        is_one_of(node, {"view_as_complex"}) || (writes_in_place(node) && reshaped.contains(root))) {
      return false;
    }
    convolves = convolves || name_of(node) == "conv2d";
    const bool reshapes = is_one_of(
        node, {"view", "view_as", "_unsafe_view", "reshape", "reshape_as", "flatten", "ravel", "contiguous"});
    if (reshapes) {
      reshaped.insert(root);
    }
    if (root >= 0 &&
        (reshapes || writes_in_place(node) ||
         is_one_of(
             node,
             {"alias",   "chunk",     "detach",  "diagonal",     "dropout", "expand",    "expand_as",
              "movedim", "narrow",    "permute", "select",       "slice",   "split",     "split_with_sizes",
              "squeeze", "swapaxes",  "t",       "tensor_split", "to",      "transpose", "type_as",
              "unbind",  "unflatten", "unfold",  "unsqueeze"}))) {
      for (const Argument& output : node.outputs) {
        for_each_value(output, [&](int64_t value) { roots[value] = root; });
      }
    }
  }
  return convolves;
}

/// With `channels_last`, a view that the layout does not allow becomes a copy.
Graph optimized(Graph graph, bool channels_last) {
  // These would refuse another device or precision than the export's.
  std::erase_if(graph.nodes, [](const Node& node) { return name_of(node) == "_assert_tensor_metadata"; });
  for (Node& node : graph.nodes) {
    for (auto& [name, argument] : node.inputs) {
      if (argument.graph) {
        argument.graph = std::make_shared<Graph>(optimized(*argument.graph, false));
      }
    }
    if (channels_last && is_one_of(node, {"view", "_unsafe_view"}) && node.inputs.size() == 2) {
      node.target = "aten.reshape.default";
      node.inputs[1].first = "shape";
    } else if (channels_last && name_of(node) == "view_as") {
      node.target = "aten.reshape_as.default";
    }
  }
  cheapen_relus(graph);
  return graph;
}

}  // namespace

void optimize(ExportedNetwork& network) {
  std::vector graphs{&network.program.graph};
  if (network.training) {
    graphs.push_back(&network.training->program.graph);
  }
  network.is_channels_last =
      std::ranges::all_of(graphs, [](const Graph* graph) { return suits_channels_last(*graph); });
  for (Graph* graph : graphs) {
    *graph = optimized(std::move(*graph), network.is_channels_last);
  }
}

}  // namespace mlbuild::trainer
