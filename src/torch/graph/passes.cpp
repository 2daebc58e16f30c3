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

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.values);
  const auto count = [&](int64_t value) { ++uses[value]; };
  for (const Node& node : graph.nodes) {
    for (const auto& [name, argument] : node.inputs) {
      for_each_value(argument, count);
    }
  }
  for (const Argument& output : graph.outputs) {
    for_each_value(output, count);
  }
  return uses;
}

/// For each value, the node that makes it as its only output, if just one input reads it.
std::vector<Node*> makers_for_one_reader(Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<Node*> makers(graph.values);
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

/// None if the node has no such input.
Argument input_of(const Node& node, const std::string& name) {
  const auto found = std::ranges::find(node.inputs, name, &std::pair<std::string, Argument>::first);
  return found == node.inputs.end() ? Argument() : found->second;
}

/// Has `folding` compute the filter and the bias of a convolution that does the work of both nodes. They take
/// the places of the old filter and of the running mean.
void fold_into(Node& convolution, Node& norm, Graph& folding) {
  const auto apply = [&](const char* name, const Argument& first, const Argument& second) {
    return second.kind == Argument::Kind::kNone
               ? first
               : add_call(folding, name, {{"self", first}, {"other", second}});
  };
  const Argument filter = input_of(convolution, "weight");
  const Argument mean = input_of(norm, "running_mean");
  const Argument variance = apply("add.Tensor", input_of(norm, "running_var"), input_of(norm, "eps"));
  const Argument scale =
      apply("mul.Tensor", add_call(folding, "rsqrt", {{"self", variance}}), input_of(norm, "weight"));
  const Argument column =
      add_call(folding, "reshape", {{"self", scale}, {"shape", list_argument({-1, 1, 1, 1})}});
  const Argument shift =
      apply("add.Tensor", add_call(folding, "neg", {{"self", mean}}), input_of(convolution, "bias"));
  // A clone keeps the filter's layout.
  folding.outputs[filter.integer] =
      apply("mul_.Tensor", add_call(folding, "clone", {{"self", filter}}), column);
  folding.outputs[mean.integer] =
      apply("add.Tensor", apply("mul.Tensor", shift, scale), input_of(norm, "bias"));
  std::erase_if(convolution.inputs, [](const auto& input) { return input.first == "bias"; });
  convolution.inputs.emplace_back("bias", mean);
  convolution.outputs = norm.outputs;
  norm.target.clear();
}

/// Batch norm with fixed statistics only scales and shifts each channel, as the convolution before it can.
void fold_batch_norms(Program& program, const StoredTensors& weights) {
  Graph& graph = program.graph;
  program.folding = {graph.inputs, graph.inputs, {}, {}};
  for (int64_t input = 0; input < graph.inputs; ++input) {
    program.folding.outputs.push_back(value_argument(input));
  }
  const std::vector<int> uses = count_uses(graph);
  const std::vector<Node*> makers = makers_for_one_reader(graph);
  // The length of its first axis, or 0 unless it is a weight that no other node could change.
  const auto channels_of = [&](const Argument& input) -> int64_t {
    const bool is_own =
        input.kind == Argument::Kind::kValue && input.integer < graph.inputs && uses[input.integer] == 1;
    const auto found = is_own ? weights.find(program.tensor_names.at(input.integer)) : weights.end();
    return found == weights.end() || found->second.type != ElementType::kF32 || found->second.shape.empty()
               ? 0
               : found->second.shape[0];
  };
  for (Node& norm : graph.nodes) {
    Node* convolution = first_input(norm) < 0 ? nullptr : makers[first_input(norm)];
    if (norm.target != "aten.batch_norm.default" || convolution == nullptr ||
        name_of(*convolution) != "conv2d" || input_of(norm, "training").kind != Argument::Kind::kBool ||
        input_of(norm, "training").integer != 0 || input_of(norm, "eps").kind != Argument::Kind::kFloat) {
      continue;
    }
    const int64_t channels = channels_of(input_of(*convolution, "weight"));
    const auto fits = [&](const Argument& input) { return channels > 0 && channels_of(input) == channels; };
    const auto fits_if_given = [&](const Argument& input) {
      return input.kind == Argument::Kind::kNone || fits(input);
    };
    if (fits(input_of(norm, "running_mean")) && fits(input_of(norm, "running_var")) &&
        fits_if_given(input_of(norm, "weight")) && fits_if_given(input_of(norm, "bias")) &&
        fits_if_given(input_of(*convolution, "bias"))) {
      fold_into(*convolution, norm, program.folding);
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.target.empty(); });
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
  fold_batch_norms(network.program, network.weights);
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
