#include "graph/program.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <limits>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

using nlohmann::json;
using Kind = Argument::Kind;

constexpr int kSchemaVersion = 8;
constexpr int kDeepest = 32;
constexpr int64_t kStridedLayout = 7;

/// The name and the value of a union's one member.
std::pair<const std::string&, const json&> member_of(const json& choice) {
  if (!choice.is_object() || choice.size() != 1) {
    throw Error("an argument is not one of torch.export's");
  }
  return {choice.begin().key(), choice.begin().value()};
}

double float_of(const json& value) {
  if (!value.is_string()) {
    return value.get<double>();
  }
  const double infinity = std::numeric_limits<double>::infinity();
  return value == "Infinity"    ? infinity
         : value == "-Infinity" ? -infinity
                                : std::numeric_limits<double>::quiet_NaN();
}

std::string checked_target(std::string target) {
  constexpr std::string_view kOperators = "torch.ops.";
  if (!target.starts_with(kOperators)) {
    return target;
  }
  target.erase(0, kOperators.size());
  for (const std::string_view name : {"aten.from_file", "aten.save", "aten._print"}) {
    if (target.starts_with(name)) {
      throw Error("the operator {} touches files, which a network may not", target);
    }
  }
  if (!target.starts_with("aten.") && !target.starts_with("higher_order.")) {
    throw Error("the operator {} is not libtorch's own, so it cannot run without Python", target);
  }
  return target;
}

class GraphReader {
 public:
  explicit GraphReader(int depth) : depth_(depth) {}

  Graph read(const json& graph) {
    for (const json& input : graph.at("inputs")) {
      // A constant among the inputs takes a place too.
      if (argument(input, true, depth_).kind != Kind::kValue) {
        ++graph_.values;
      }
    }
    graph_.inputs = graph_.values;
    for (const json& entry : graph.at("nodes")) {
      Node node{checked_target(entry.at("target")), {}, {}};
      for (const json& input : entry.at("inputs")) {
        node.inputs.emplace_back(input.at("name"), argument(input.at("arg"), false, depth_));
      }
      for (const json& output : entry.at("outputs")) {
        node.outputs.push_back(argument(output, true, depth_));
      }
      graph_.nodes.push_back(std::move(node));
    }
    for (const json& output : graph.at("outputs")) {
      graph_.outputs.push_back(argument(output, false, depth_));
    }
    return std::move(graph_);
  }

 private:
  Argument value(const std::string& name, bool is_made) {
    if (is_made) {
      numbers_[name] = graph_.values++;
    } else if (!numbers_.contains(name)) {
      throw Error("the value {} is used before it is made", name);
    }
    return {Kind::kValue, numbers_.at(name)};
  }

  Argument argument(const json& choice, bool is_made, int depth) {
    const auto [kind, content] = member_of(choice);
    return argument(kind, content, is_made, depth);
  }

  Argument argument(const std::string& kind, const json& content, bool is_made, int depth) {
    if (depth > kDeepest) {
      throw Error("the graph is nested over {} deep", kDeepest);
    }
    if (content.is_array()) {
      // Each list is named for its items, but for python_network's own as_list.
      const std::string item_kind = kind == "as_int_lists" ? "as_ints" : kind.substr(0, kind.size() - 1);
      Argument list{Kind::kList};
      for (const json& item : content) {
        list.items.push_back(kind == "as_list" ? argument(item, is_made, depth + 1)
                                               : argument(item_kind, item, is_made, depth + 1));
      }
      return list;
    }
    if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") {
      return argument(content, is_made, depth + 1);
    }
    if (kind == "as_tensor" || kind == "as_name") {
      return value(kind == "as_name" ? content : content.at("name"), is_made);
    }
    if (kind == "as_graph") {
      return {.kind = Kind::kGraph,
              .graph = std::make_shared<Graph>(GraphReader(depth + 1).read(content.at("graph")))};
    }
    return constant(kind, content);
  }

  static Argument constant(const std::string& kind, const json& content) {
    if (kind == "as_none" || (kind == "as_layout" && content == kStridedLayout)) {
      return {};
    }
    if (kind == "as_float") {
      return {Kind::kFloat, 0, float_of(content)};
    }
    if (kind == "as_bool") {
      return {Kind::kBool, content.get<bool>() ? 1 : 0};
    }
    if (kind == "as_string") {
      return {Kind::kString, 0, 0, content};
    }
    if (kind == "as_device") {
      return {Kind::kDevice};
    }
    if (kind == "as_int" || kind == "as_scalar_type" || kind == "as_memory_format") {
      return {kind == "as_int"           ? Kind::kInteger
              : kind == "as_scalar_type" ? Kind::kScalarType
                                         : Kind::kMemoryFormat,
              content.get<int64_t>()};
    }
    throw Error("the trainer cannot pass an operator an argument {}", kind);
  }

  int depth_;
  Graph graph_;
  std::map<std::string, int64_t> numbers_;
};

Dimension dimension_of(const json& size, const json& ranges) {
  if (size.contains("as_int")) {
    return {size.at("as_int").get<int64_t>()};
  }
  Dimension dimension{.symbol = size.at("as_expr").at("expr_str")};
  constexpr std::string_view kStart = "Symbol('";
  const std::string& text = dimension.symbol;
  const std::string name = text.starts_with(kStart)
                               ? text.substr(kStart.size(), text.find('\'', kStart.size()) - kStart.size())
                               : "";
  if (ranges.contains(name)) {
    const json& range = ranges.at(name);
    // PyTorch assumes a least size of 2, and does not need it.
    dimension.least =
        range.at("min_val").is_null() || range.at("min_val") <= 2 ? 0 : range.at("min_val").get<int64_t>();
    dimension.most = range.at("max_val").is_null() ? dimension.most : range.at("max_val").get<int64_t>();
  }
  return dimension;
}

TensorSpec tensor_spec(const json& spec, const json& document) {
  const auto [kind, content] = member_of(spec.at("arg"));
  if (kind != "as_tensor") {
    throw Error("the network's inputs and outputs must be tensors");
  }
  const json& tensor =
      document.at("graph_module").at("graph").at("tensor_values").at(content.at("name").get<std::string>());
  TensorSpec made{content.at("name"), element_type_of(tensor.at("dtype")), {}};
  for (const json& size : tensor.at("sizes")) {
    made.shape.push_back(dimension_of(size, document.at("range_constraints")));
  }
  return made;
}

}  // namespace

ElementType element_type_of(int64_t exported_type) {
  using enum ElementType;
  static const std::map<int64_t, ElementType> types{{1, kU8},    {2, kI8},   {3, kI16}, {4, kI32},
                                                    {5, kI64},   {6, kF16},  {7, kF32}, {8, kF64},
                                                    {12, kBool}, {13, kBF16}};
  if (!types.contains(exported_type)) {
    throw Error("the trainer cannot store a tensor of torch.export's type {}, such as a complex one",
                exported_type);
  }
  return types.at(exported_type);
}

Graph parse_graph(const json& graph) {
  return GraphReader(0).read(graph);
}

Program parse_program(const json& document) {
  Program program;
  program.torch_version = document.value("torch_version", "of an unknown version");
  if (const int version = document.at("schema_version").at("major"); version != kSchemaVersion) {
    throw Error("it is from PyTorch {}, whose format {} is {} than the {} that the trainer reads",
                program.torch_version, version, version > kSchemaVersion ? "newer" : "older", kSchemaVersion);
  }
  const json& signature = document.at("graph_module").at("signature");
  program.graph = parse_graph(document.at("graph_module").at("graph"));
  for (const json& input : signature.at("input_specs")) {
    const auto [kind, spec] = member_of(input);
    if (kind == "user_input") {
      program.inputs.push_back(tensor_spec(spec, document));
      program.tensor_names.emplace_back();
    } else if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
      program.tensor_names.push_back(spec.at(kind + "_name"));
    } else {
      throw Error("the network has an input of the kind {}, and the trainer gives only tensors", kind);
    }
  }
  const json& outputs = signature.at("output_specs");
  if (std::ssize(program.tensor_names) != program.graph.inputs ||
      outputs.size() != program.graph.outputs.size() ||
      std::ranges::count(program.tensor_names, "") != std::ssize(program.inputs)) {
    throw Error("the graph does not match its signature");
  }
  for (const json& output : outputs) {
    const auto [kind, spec] = member_of(output);
    if (kind != "user_output") {
      throw Error("the network has an output of the kind {}; export it in evaluation mode", kind);
    }
    program.outputs.push_back(tensor_spec(spec, document));
  }
  return program;
}

Argument list_argument(const Shape& integers) {
  Argument list{Argument::Kind::kList};
  for (const int64_t integer : integers) {
    list.items.push_back({Argument::Kind::kInteger, integer});
  }
  return list;
}

Argument add_call(Graph& graph, const std::string& name,
                  std::vector<std::pair<std::string, Argument>> inputs) {
  const std::string overload = name.find('.') == std::string::npos ? ".default" : "";
  graph.nodes.push_back({"aten." + name + overload, std::move(inputs), {value_argument(graph.values++)}});
  return graph.nodes.back().outputs[0];
}

}  // namespace mlbuild::trainer
