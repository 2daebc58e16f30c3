#include "backend/interpreter.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/grad_mode.h>

#include <cmath>

#include "backend/autocast.h"
#include "backend/single_sample.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

using c10::IValue;
using c10::TypeKind;
using Kind = Argument::Kind;

c10::TypePtr without_optional(const c10::TypePtr& type) {
  return type->kind() == TypeKind::OptionalType ? type->containedType(0) : type;
}

/// Python lets a number stand for a tensor, a float or a list.
IValue converted(IValue value, const c10::TypePtr& type) {
  if (!value.isScalar()) {
    return value;
  }
  switch (type->kind()) {
    case TypeKind::TensorType:
      return at::native::wrapped_scalar_tensor(value.toScalar());
    case TypeKind::FloatType:
      return value.toScalar().toDouble();
    case TypeKind::IntType:
      return value.toScalar().toLong();
    case TypeKind::BoolType:
      return value.toScalar().toBool();
    case TypeKind::ListType:
      return std::vector{value.toInt()};
    default:
      return value;
  }
}

at::ScalarType scalar_type_of(int64_t exported) {
  constexpr int64_t kBool = 12;
  constexpr int64_t kBFloat16 = 13;
  if (exported < 1 || exported > kBFloat16) {
    throw Error("the trainer does not know torch.export's type {}", exported);
  }
  return exported <= kBool ? static_cast<at::ScalarType>(exported - 1) : at::kBFloat16;
}

at::MemoryFormat memory_format_of(int64_t exported) {
  using enum at::MemoryFormat;
  return exported == 1   ? Contiguous
         : exported == 2 ? ChannelsLast
         : exported == 3 ? ChannelsLast3d
                         : Preserve;
}

IValue evaluate(const Argument& argument, const c10::TypePtr& optional_type, const Values& values,
                at::Device device) {
  const c10::TypePtr type = without_optional(optional_type);
  switch (argument.kind) {
    case Kind::kValue:
      return converted(values[argument.integer], type);
    case Kind::kInteger:
      return converted(argument.integer, type);
    case Kind::kFloat:
      return converted(argument.number, type);
    case Kind::kBool:
      return converted(argument.integer != 0, type);
    case Kind::kString:
      return argument.text;
    case Kind::kScalarType:
      return scalar_type_of(argument.integer);
    case Kind::kMemoryFormat:
      return memory_format_of(argument.integer);
    case Kind::kDevice:
      return device;
    case Kind::kList: {
      const c10::TypePtr item_type =
          type->kind() == TypeKind::ListType ? type->containedType(0) : c10::AnyType::get();
      c10::impl::GenericList list(item_type);
      for (const Argument& item : argument.items) {
        list.push_back(evaluate(item, item_type, values, device));
      }
      return list;
    }
    default:
      return {};
  }
}

void assign(const Argument& place, IValue value, Values& values) {
  if (place.kind == Kind::kValue) {
    values[place.integer] = std::move(value);
    return;
  }
  for (size_t index = 0; index < place.items.size(); ++index) {
    assign(place.items[index], value.toList().get(index), values);
  }
}

/// It holds any 64-bit integer exactly.
using Number = long double;

struct Arithmetic {
  enum class Result { kAsOperands, kInteger, kFloat, kBool };

  Number (*compute)(Number, Number);
  Result result = Result::kAsOperands;
};

/// What Python does with the sizes of tensors.
const std::map<std::string, Arithmetic>& all_arithmetic() {
  using enum Arithmetic::Result;
  static const std::map<std::string, Arithmetic> all{
      {"add", {[](Number a, Number b) { return a + b; }}},
      {"sub", {[](Number a, Number b) { return a - b; }}},
      {"mul", {[](Number a, Number b) { return a * b; }}},
      {"neg", {[](Number a, Number) { return -a; }}},
      {"pow", {[](Number a, Number b) { return std::pow(a, b); }}},
      {"floordiv", {[](Number a, Number b) { return std::floor(a / b); }}},
      {"mod", {[](Number a, Number b) { return a - b * std::floor(a / b); }}},
      {"sym_max", {[](Number a, Number b) { return std::max(a, b); }}},
      {"sym_min", {[](Number a, Number b) { return std::min(a, b); }}},
      {"truediv", {[](Number a, Number b) { return a / b; }, kFloat}},
      {"sym_float", {[](Number a, Number) { return a; }, kFloat}},
      {"_sym_sqrt", {[](Number a, Number) { return std::sqrt(a); }, kFloat}},
      {"sym_int", {[](Number a, Number) { return std::trunc(a); }, kInteger}},
      {"trunc", {[](Number a, Number) { return std::trunc(a); }, kInteger}},
      {"floor", {[](Number a, Number) { return std::floor(a); }, kInteger}},
      {"ceil", {[](Number a, Number) { return std::ceil(a); }, kInteger}},
      {"eq", {[](Number a, Number b) { return Number(a == b); }, kBool}},
      {"ne", {[](Number a, Number b) { return Number(a != b); }, kBool}},
      {"lt", {[](Number a, Number b) { return Number(a < b); }, kBool}},
      {"le", {[](Number a, Number b) { return Number(a <= b); }, kBool}},
      {"gt", {[](Number a, Number b) { return Number(a > b); }, kBool}},
      {"ge", {[](Number a, Number b) { return Number(a >= b); }, kBool}},
      {"and_", {[](Number a, Number b) { return Number(a != 0 && b != 0); }, kBool}},
      {"or_", {[](Number a, Number b) { return Number(a != 0 || b != 0); }, kBool}},
      {"sym_not", {[](Number a, Number) { return Number(a == 0); }, kBool}},
  };
  return all;
}

IValue calculate(const Arithmetic& arithmetic, const IValue& first, const IValue& second) {
  using enum Arithmetic::Result;
  const auto number = [](const IValue& value) {
    return value.isDouble() ? Number(value.toDouble()) : Number(value.toScalar().toLong());
  };
  const Number result = arithmetic.compute(number(first), number(second));
  if (arithmetic.result == kBool) {
    return result != 0;
  }
  if (arithmetic.result == kFloat ||
      (arithmetic.result == kAsOperands && (first.isDouble() || second.isDouble()))) {
    return static_cast<double>(result);
  }
  return std::abs(result) <= INT64_MAX ? IValue(static_cast<int64_t>(result))
                                       : throw Error("the size is out of range");
}

Error unknown_operator(const Node& node) {
  return Error("libtorch {} cannot run the operator {}", TORCH_VERSION, node.target);
}

}  // namespace

void Interpreter::add_argument(Step& step, const Argument& argument, const c10::TypePtr& type) const {
  bool varies = false;
  for_each_value(argument, [&](int64_t /*value*/) { varies = true; });
  if (varies) {
    step.varying.emplace_back(step.arguments.size(),
                              [argument, type, device = device_](const Values& values) {
                                return evaluate(argument, type, values, device);
                              });
  }
  step.arguments.push_back(varies ? IValue() : evaluate(argument, type, {}, device_));
}

Interpreter::Step Interpreter::operator_step(const Node& node) const {
  const size_t first = node.target.find('.') + 1;
  const size_t last = node.target.rfind('.');
  const std::string overload = node.target.substr(last + 1);
  const auto found = c10::Dispatcher::singleton().findSchema(
      {"aten::" + node.target.substr(first, last - first), overload == "default" ? "" : overload});
  if (!found) {
    throw unknown_operator(node);
  }
  Step step;
  size_t given = 0;
  for (const c10::Argument& hole : found->schema().arguments()) {
    const auto input = std::ranges::find(node.inputs, hole.name(), &std::pair<std::string, Argument>::first);
    if (input != node.inputs.end()) {
      add_argument(step, input->second, hole.type());
      ++given;
    } else if (const auto& usual = hole.default_value()) {
      step.arguments.push_back(*usual);
    } else {
      throw Error("the graph gives {} no argument {}", node.target, hole.name());
    }
  }
  if (given != node.inputs.size()) {
    throw Error("the graph gives {} an argument that it does not have in libtorch {}", node.target,
                TORCH_VERSION);
  }
  step.call = [handle = *found, shortcut = single_sample_shortcut(node.target)](Values& stack) {
    if (shortcut == nullptr || !shortcut(stack)) {
      handle.callBoxed(&stack);
    }
  };
  return step;
}

/// Settings come first, then the graphs, then their operands.
Interpreter::Step Interpreter::control_step(const Node& node) const {
  Step step;
  std::vector<Interpreter> graphs;
  ptrdiff_t settings = 0;
  for (const auto& [name, argument] : node.inputs) {
    if (argument.graph) {
      graphs.emplace_back(*argument.graph, device_);
      settings = graphs.size() == 1 ? std::ssize(step.arguments) : settings;
      continue;
    }
    for (const Argument& item : argument.kind == Kind::kList ? argument.items : std::vector{argument}) {
      add_argument(step, item, c10::AnyType::get());
    }
  }
  const auto run_graph = [graphs, settings](size_t index, Values& stack) {
    stack = graphs.at(index).run({stack.begin() + settings, stack.end()});
  };
  if (node.target == "higher_order.cond") {
    step.call = [run_graph](Values& stack) {
      run_graph((stack.at(0).isTensor() ? stack[0].toTensor().is_nonzero() : stack[0].toBool()) ? 0 : 1,
                stack);
    };
  } else if (node.target == "higher_order.wrap_with_set_grad_enabled") {
    step.call = [run_graph](Values& stack) {
      const at::AutoGradMode mode(stack.at(0).toBool() && at::GradMode::is_enabled());
      run_graph(0, stack);
    };
  } else if (node.target == "higher_order.wrap_with_autocast") {
    if (settings < 3 || step.arguments[2] != IValue(false)) {
      throw Error("the network turns on torch.autocast; leave that to torch_train's param precision");
    }
    step.call = [run_graph, device = device_](Values& stack) {
      const Autocast autocast(device, false);
      run_graph(0, stack);
    };
  } else {
    throw unknown_operator(node);
  }
  return step;
}

Interpreter::Step Interpreter::arithmetic_step(const Node& node) const {
  const auto found = all_arithmetic().find(node.target.substr(node.target.rfind('.') + 1));
  if (found == all_arithmetic().end() || node.inputs.empty()) {
    throw unknown_operator(node);
  }
  Step step;
  for (const auto& [name, argument] : node.inputs) {
    add_argument(step, argument, c10::AnyType::get());
  }
  step.call = [arithmetic = found->second](Values& stack) {
    stack = {calculate(arithmetic, stack.front(), stack.back())};
  };
  return step;
}

Interpreter::Interpreter(const Graph& graph, at::Device device)
    : device_(device), inputs_(graph.inputs), values_(graph.values), outputs_(graph.outputs) {
  std::map<int64_t, size_t> last_use;
  for (const Node& node : graph.nodes) {
    Step step = node.target.starts_with("aten.")           ? operator_step(node)
                : node.target.starts_with("higher_order.") ? control_step(node)
                                                           : arithmetic_step(node);
    step.target = node.target;
    step.outputs = node.outputs;
    const auto use = [&](int64_t value) { last_use[value] = steps_.size(); };
    for (const auto& [name, argument] : node.inputs) {
      for_each_value(argument, use);
    }
    for (const Argument& output : node.outputs) {
      for_each_value(output, use);
    }
    steps_.push_back(std::move(step));
  }
  for (const Argument& output : outputs_) {
    for_each_value(output, [&](int64_t value) { last_use.erase(value); });
  }
  for (const auto& [value, step] : last_use) {
    steps_[step].last_used.push_back(value);
  }
}

Values Interpreter::run(Values inputs) const {
  if (std::ssize(inputs) != inputs_) {
    throw Error("a graph of {} inputs was given {}", inputs_, inputs.size());
  }
  Values values = std::move(inputs);
  values.resize(values_);
  Values stack;
  for (const Step& step : steps_) {
    try {
      stack = step.arguments;
      for (const auto& [position, make] : step.varying) {
        stack[position] = make(values);
      }
      step.call(stack);
      // A graph's results may be listed as one.
      const bool is_one_list =
          step.outputs.size() == 1 && !step.outputs[0].items.empty() && !stack.at(0).isList();
      const std::vector<Argument>& places = is_one_list ? step.outputs[0].items : step.outputs;
      for (size_t index = 0; index < std::min(places.size(), stack.size()); ++index) {
        assign(places[index], std::move(stack[index]), values);
      }
    } catch (const c10::Error& error) {
      throw Error("{}: {}", step.target, error.what_without_backtrace());
    }
    for (const int64_t value : step.last_used) {
      values[value] = {};
    }
  }
  stack.clear();
  for (const Argument& output : outputs_) {
    stack.push_back(evaluate(output, c10::AnyType::get(), values, device_));
  }
  return stack;
}

}  // namespace mlbuild::trainer
