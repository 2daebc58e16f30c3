#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "serve/protocols.h"

namespace mlbuild::trainer {
namespace {

using nlohmann::json;

constexpr std::string_view kLengthHeader = "inference-header-content-length";

/// In the order of ElementType.
constexpr std::array<std::string_view, 10> kTypeNames{"BOOL",  "UINT8", "INT8", "INT16", "INT32",
                                                      "INT64", "FP16",  "BF16", "FP32",  "FP64"};

std::string_view type_name(std::optional<ElementType> type) {
  return type ? kTypeNames.at(static_cast<size_t>(*type)) : "BYTES";
}

const json& field_of(const json& owner, const char* name, bool (json::*is_right)() const noexcept,
                     std::string_view place, const char* wanted) {
  if (!owner.contains(name) || !(owner.at(name).*is_right)()) {
    throw Error("{} needs \"{}\", as {}", place, name, wanted);
  }
  return owner.at(name);
}

/// Null if it has none of that name.
const json& parameter_of(const json& owner, const char* name) {
  static const json none;
  return owner.contains("parameters") && owner.at("parameters").contains(name)
             ? owner.at("parameters").at(name)
             : none;
}

/// Each text is its length in four bytes, and then its bytes.
std::vector<std::string> unpack_texts(std::string_view bytes, const std::string& place) {
  std::vector<std::string> texts;
  while (!bytes.empty()) {
    uint32_t size = 0;
    std::memcpy(&size, bytes.data(), std::min(bytes.size(), sizeof(size)));
    if (bytes.size() < sizeof(size) + size) {
      throw Error("{} has a text that is longer than its binary data", place);
    }
    texts.emplace_back(bytes.substr(sizeof(size), size));
    bytes.remove_prefix(sizeof(size) + size);
  }
  return texts;
}

std::string packed(const Tensor& tensor) {
  std::string bytes(tensor.texts ? "" : tensor.array.bytes);
  for (const std::string& text : tensor.texts.value_or(std::vector<std::string>())) {
    const auto size = static_cast<uint32_t>(text.size());
    bytes.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(text);
  }
  return bytes;
}

/// It takes its binary data from the start of `binary`.
Tensor read_input(const json& input, std::string_view& binary) {
  Tensor tensor{field_of(input, "name", &json::is_string, "each of \"inputs\"", "text")};
  const std::string place = "input \"" + tensor.name + "\"";
  Shape shape;
  double count = 1;
  for (const json& size : field_of(input, "shape", &json::is_array, place, "a list")) {
    count *= size.is_number_unsigned() ? std::max(1.0, size.get<double>()) : 1;
    if (!size.is_number_unsigned() || count > INT32_MAX) {
      throw Error("{} has a \"shape\" that is not of sizes, or is too large", place);
    }
    shape.push_back(size);
  }
  const std::string datatype = field_of(input, "datatype", &json::is_string, place, "text");
  const auto* type = std::ranges::find(kTypeNames, datatype);
  if (type == kTypeNames.end() && datatype != "BYTES") {
    throw Error("{} has the \"datatype\" {}, which is none of BYTES, {}", place, datatype,
                fmt::join(kTypeNames, ", "));
  }
  int64_t given = 0;
  if (const json& size = parameter_of(input, "binary_data_size"); !size.is_null()) {
    if (!size.is_number_unsigned() || size > binary.size()) {
      throw Error("{} has a \"binary_data_size\" that is not within the body's binary data", place);
    }
    const std::string_view bytes = binary.substr(0, size.get<size_t>());
    binary.remove_prefix(bytes.size());
    if (type == kTypeNames.end()) {
      given = std::ssize(tensor.texts.emplace(unpack_texts(bytes, place)));
    } else {
      tensor.array = {static_cast<ElementType>(type - kTypeNames.begin()), {}, bytes, {}};
      given = std::ssize(bytes) % element_size(tensor.array.type) == 0
                  ? std::ssize(bytes) / element_size(tensor.array.type)
                  : -1;
    }
  } else {
    tensor = tensor_from_json(tensor.name, field_of(input, "data", &json::is_array, place, "a list"));
    given = element_count(tensor.array.shape);
    if (tensor.texts && type != kTypeNames.end()) {
      throw Error("{} has \"data\" that is not of its datatype, {}", place, datatype);
    }
  }
  if (given != element_count(shape)) {
    throw Error("{} has data that does not fill its \"shape\" of {} values", place, element_count(shape));
  }
  tensor.array.shape = std::move(shape);
  return tensor;
}

/// The index of each output that is asked for, and whether it goes as binary data.
using WantedOutputs = std::vector<std::pair<size_t, bool>>;

WantedOutputs wanted_outputs(const json& request, const ServedModel& model) {
  const bool is_binary = parameter_of(request, "binary_data_output") == true;
  WantedOutputs wanted;
  if (!request.contains("outputs") || request.at("outputs").empty()) {
    for (size_t index = 0; index < model.outputs.size(); ++index) {
      wanted.emplace_back(index, is_binary);
    }
    return wanted;
  }
  for (const json& output : field_of(request, "outputs", &json::is_array, "the request", "a list")) {
    const std::string name = field_of(output, "name", &json::is_string, "each of \"outputs\"", "text");
    const auto found = std::ranges::find(model.outputs, name, &TensorDescription::name);
    if (found == model.outputs.end() || wanted.size() == model.outputs.size()) {
      throw Error("\"outputs\" names \"{}\", which the model lacks or gives only once; its first is \"{}\"",
                  name, model.outputs.at(0).name);
    }
    const json& own = parameter_of(output, "binary_data");
    wanted.emplace_back(found - model.outputs.begin(), own.is_null() ? is_binary : own == true);
  }
  return wanted;
}

Response respond_with_tensors(const std::string& id, const WantedOutputs& wanted, const ServedModel& model,
                              const std::vector<Tensor>& answer) {
  Response response;
  std::string& text = response.body;
  text = fmt::format(R"({{{},{}"outputs":[)", version_members(model.version), id);
  std::string binary;
  for (const auto& [index, is_binary] : wanted) {
    const Tensor& tensor = answer.at(index);
    text +=
        fmt::format(R"({}{{"name":"{}","datatype":"{}","shape":[{}],)", text.ends_with('[') ? "" : ",",
                    tensor.name, type_name(model.outputs[index].type), fmt::join(tensor.array.shape, ","));
    if (is_binary) {
      const std::string bytes = packed(tensor);
      binary += bytes;
      text += fmt::format(R"("parameters":{{"binary_data_size":{}}})", bytes.size());
    } else {
      text += R"("data":)";
      append_json(text, tensor, {element_count(tensor.array.shape)});
    }
    text += '}';
  }
  text += "]}";
  if (std::ranges::any_of(wanted, &WantedOutputs::value_type::second)) {
    response.type = "application/octet-stream";
    response.headers.emplace_back("Inference-Header-Content-Length", std::to_string(text.size()));
    text += binary;
  }
  return response;
}

}  // namespace

std::string version_members(const ModelVersion& version) {
  // Names and ids hold nothing that JSON would escape.
  return fmt::format(R"("model_name":"{}","model_version":"{}","parameters":{{"run":"{}"}})", version.name,
                     version.number, version.run);
}

Params table_params(const json& request, const char* field) {
  json params = json::object();
  for (const auto& [name, first, second] :
       {std::array{"decimal", ".", ","}, std::array{"date_order", "day_first", "month_first"}}) {
    if (!request.contains(field) || !request.at(field).contains(name)) {
      continue;
    }
    const json& value = request.at(field).at(name);
    if (value != first && value != second) {
      throw Error("\"{}\" in \"{}\" must be \"{}\" or \"{}\"", name, field, first, second);
    }
    params[name] = value;
  }
  return Params(std::move(params));
}

Inference read_open_inference(const Request& request, const ServedModel& model) {
  const std::string_view body = request.body;
  size_t length = body.size();
  if (const std::string_view text = request.header(kLengthHeader);
      !text.empty() && (std::from_chars(text.data(), text.data() + text.size(), length).ec != std::errc() ||
                        length > body.size())) {
    throw Error("the header Inference-Header-Content-Length is not within the body");
  }
  const json header = parse_request(body.substr(0, length));
  std::string_view binary = body.substr(length);
  RawSamples samples{.params = table_params(header, "parameters")};
  for (const json& input : field_of(header, "inputs", &json::is_array, "the request", "a list")) {
    samples.tensors.push_back(read_input(input, binary));
  }
  if (!binary.empty()) {
    throw Error("the body has {} bytes that no input's \"binary_data_size\" accounts for", binary.size());
  }
  const std::string id =
      !header.contains("id") || header.at("id").is_null()
          ? ""
          : "\"id\":" + field_of(header, "id", &json::is_string, "the request", "text").dump() + ",";
  return {std::move(samples), std::bind_front(respond_with_tensors, id, wanted_outputs(header, model))};
}

std::string open_inference_metadata(const ServedModel& model) {
  json metadata{{"name", model.version.name},
                {"versions", json::array({model.version.number})},
                {"platform", "mlbuild"}};
  for (const auto& [field, tensors] : {std::pair("inputs", &model.inputs), {"outputs", &model.outputs}}) {
    for (const TensorDescription& tensor : *tensors) {
      metadata[field].push_back(
          {{"name", tensor.name}, {"datatype", type_name(tensor.type)}, {"shape", tensor.shape}});
    }
  }
  metadata["parameters"]["run"] = model.version.run;
  if (model.target && !model.target->is_regression()) {
    metadata["classes"] = model.target->classes;
  }
  return metadata.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace mlbuild::trainer
