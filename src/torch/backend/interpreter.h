#pragma once

#include <ATen/core/ivalue.h>

#include <functional>
#include <vector>

#include "graph/program.h"

namespace mlbuild::trainer {

using Values = std::vector<c10::IValue>;

/// Runs a graph by calling each operator through libtorch's dispatcher, so autograd works as in Python.
class Interpreter {
 public:
  /// Throws for an operator or an argument that this libtorch lacks. All tensors are made on `device`.
  Interpreter(const Graph& graph, at::Device device);

  Values run(Values inputs) const;

 private:
  struct Step {
    std::string target;
    /// The operator's arguments. Those that depend on values are filled in for each call.
    Values arguments;
    std::vector<std::pair<size_t, std::function<c10::IValue(const Values&)>>> varying;
    /// Replaces the arguments by the results.
    std::function<void(Values&)> call;
    std::vector<Argument> outputs;
    std::vector<int64_t> last_used;
  };

  void add_argument(Step& step, const Argument& argument, const c10::TypePtr& type) const;
  Step operator_step(const Node& node) const;
  Step control_step(const Node& node) const;
  Step arithmetic_step(const Node& node) const;

  at::Device device_;
  int64_t inputs_;
  int64_t values_;
  std::vector<Step> steps_;
  std::vector<Argument> outputs_;
};

}  // namespace mlbuild::trainer
