#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/array.h"

// What torch.export writes as JSON. Nothing here needs libtorch.
namespace mlbuild::trainer {

struct Graph;

struct Argument {
  enum class Kind {
    kNone,
    kValue,
    kInteger,
    kFloat,
    kBool,
    kString,
    kScalarType,
    kMemoryFormat,
    kDevice,
    kList,
    kGraph
  };

  Kind kind = Kind::kNone;
  /// Also a value's number in its graph, and torch.export's number for a type or a format.
  int64_t integer = 0;
  double number = 0;
  std::string text{};
  std::vector<Argument> items{};
  std::shared_ptr<const Graph> graph{};
};

struct Node {
  /// Such as "aten.conv2d.default", "higher_order.cond" or "_operator.mul".
  std::string target;
  std::vector<std::pair<std::string, Argument>> inputs;
  /// Values, lists of them, or nothing for one that is not used.
  std::vector<Argument> outputs;
};

/// Each value is made once, before its first use. They are numbered from 0, the inputs first.
struct Graph {
  int64_t inputs = 0;
  int64_t values = 0;
  std::vector<Node> nodes;
  std::vector<Argument> outputs;
};

struct Dimension {
  int64_t size = -1;  ///< -1 if it may vary.
  std::string symbol{};
  int64_t least = 0;
  int64_t most = INT64_MAX;
};

struct TensorSpec {
  std::string name;
  ElementType type = ElementType::kF32;
  std::vector<Dimension> shape;
};

struct Program {
  Graph graph;
  /// For each input of the graph, the parameter, buffer or constant that it is; empty for one of the
  /// caller's.
  std::vector<std::string> tensor_names;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::string torch_version;
  /// If it has nodes, it takes the same inputs but the caller's, and gives those that `graph` gets instead.
  Graph folding;
};

/// These throw an Error, or one of nlohmann's, for what they cannot read. They refuse operators that are not
/// PyTorch's own, or that touch files.
Graph parse_graph(const nlohmann::json& graph);
Program parse_program(const nlohmann::json& document);
ElementType element_type_of(int64_t exported_type);

inline Argument value_argument(int64_t value) {
  return {Argument::Kind::kValue, value};
}

inline Argument float_argument(double number) {
  return {Argument::Kind::kFloat, 0, number};
}

Argument list_argument(const Shape& integers);

/// Appends a call of the operator aten.NAME, and returns its one result.
Argument add_call(Graph& graph, const std::string& name,
                  std::vector<std::pair<std::string, Argument>> inputs);

/// Calls `visit` with the number of each value in the argument.
template <typename Visit>
void for_each_value(const Argument& argument, const Visit& visit) {
  if (argument.kind == Argument::Kind::kValue) {
    visit(argument.integer);
  }
  for (const Argument& item : argument.items) {
    for_each_value(item, visit);
  }
}

}  // namespace mlbuild::trainer
