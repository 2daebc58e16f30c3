#include <fmt/ranges.h>

#include <algorithm>

#include "serve/protocols.h"

namespace mlbuild::trainer {
namespace {

using nlohmann::json;

/// What a list without a name stands for. A table's columns must have theirs.
std::string only_name(const ServedModel& model) {
  return model.takes_table || model.inputs.size() != 1 ? "" : model.inputs[0].name;
}

/// A key that a record lacks is a missing value.
std::vector<Tensor> columns_of_records(json& records, const std::string& field) {
  constexpr size_t kMostCells = 1 << 22;
  std::map<std::string, json> columns;
  for (size_t row = 0; json& record : records) {
    if (!record.is_object()) {
      throw Error("each of \"{}\" must be an object, with a value for each column", field);
    }
    for (const auto& [name, value] : record.items()) {
      json& column = columns[name];
      if (columns.size() * records.size() > kMostCells) {
        throw TooLarge("\"{}\" has over {} cells", field, kMostCells);
      }
      if (column.is_null()) {
        column = json::array_t(records.size());
      }
      column[row] = std::move(value);
    }
    ++row;
  }
  std::vector<Tensor> tensors;
  tensors.reserve(columns.size());
  for (const auto& [name, column] : columns) {
    tensors.push_back(tensor_from_json(name, column));
  }
  return tensors;
}

std::vector<Tensor> columns_of_split(json& frame, const ServedModel& model) {
  if (!frame.contains("data") || !frame["data"].is_array()) {
    throw Error("\"dataframe_split\" needs \"data\", as a list of rows");
  }
  json& rows = frame["data"];
  const json& names = frame["columns"];
  // A frame of numbers is one tensor for a network that takes one.
  if (!names.is_array() || (!model.takes_table && model.inputs.size() == 1 && names.size() > 1)) {
    return {tensor_from_json(only_name(model), rows)};
  }
  std::vector<Tensor> tensors;
  for (const json& name : names) {
    json column = json::array();
    for (json& row : rows) {
      if (!row.is_array() || row.size() != names.size() || name.is_structured()) {
        throw Error("row {} of \"data\" must have a value for each name in \"columns\"", column.size() + 1);
      }
      column.push_back(std::move(row[tensors.size()]));
    }
    tensors.push_back(tensor_from_json(name.is_string()   ? name.get<std::string>()
                                       : name.is_number() ? name.dump()
                                                          : "",
                                       column));
  }
  return tensors;
}

std::vector<Tensor> tensors_in(json& request, const ServedModel& model) {
  const auto is_given = [&](const std::string& field) { return request.contains(field); };
  static const std::vector<std::string> fields{"dataframe_split", "dataframe_records", "instances", "inputs"};
  if (std::ranges::count_if(fields, is_given) != 1) {
    throw Error("the request needs one of \"{}\"", fmt::join(fields, "\", \""));
  }
  const std::string& field = *std::ranges::find_if(fields, is_given);
  json& content = request[field];
  if (field == "dataframe_split") {
    return columns_of_split(content, model);
  }
  if (content.is_array() && (field == "dataframe_records" || (!content.empty() && content[0].is_object()))) {
    return columns_of_records(content, field);
  }
  if (content.is_array()) {
    return {tensor_from_json(only_name(model), content)};
  }
  if (!content.is_object()) {
    throw Error("\"{}\" must be a list or an object", field);
  }
  std::vector<Tensor> tensors;
  for (const auto& [name, values] : content.items()) {
    tensors.push_back(tensor_from_json(name, values));
  }
  return tensors;
}

/// As the rows of torch_predict's file.
void append_records(std::string& text, const Target& target, const std::vector<Tensor>& answer) {
  text += '[';
  for (int64_t row = 0; row < answer[0].array.rows(); ++row) {
    text += row == 0 ? R"({"prediction":)" : R"(,{"prediction":)";
    append_json(text, answer[0], {}, row);
    for (int64_t index = 0; index < std::ssize(target.classes); ++index) {
      text += "," + json_string("probability_" + target.classes[index]) + ":";
      append_json(text, answer[1], {}, row * target.outputs() + index);
    }
    text += '}';
  }
  text += ']';
}

Response respond(const ServedModel& model, const std::vector<Tensor>& answer) {
  std::string text = R"({"predictions":)";
  if (model.target) {
    append_records(text, *model.target, answer);
  } else if (answer.size() == 1) {
    append_json(text, answer[0], answer[0].array.shape);
  } else {
    text += '{';
    for (const Tensor& tensor : answer) {
      text += fmt::format(R"({}"{}":)", text.ends_with('{') ? "" : ",", tensor.name);
      append_json(text, tensor, tensor.array.shape);
    }
    text += '}';
  }
  return {.body = text + "," + version_members(model.version) + "}"};
}

}  // namespace

Inference read_invocation(const Request& request, const ServedModel& model) {
  if (request.header("content-type").starts_with("text/csv")) {
    return {{.csv = request.body}, respond};
  }
  json body = parse_request(request.body);
  return {{.tensors = tensors_in(body, model), .params = table_params(body, "params")}, respond};
}

}  // namespace mlbuild::trainer
