#pragma once

#include "serve/http.h"
#include "serve/served_model.h"

// Requests into samples, and answers into responses. A wrong request is an Error that names its field.
namespace mlbuild::trainer {

struct Inference {
  RawSamples samples;  ///< They point into the request's body.
  std::function<Response(const ServedModel&, const std::vector<Tensor>&)> respond;
};

/// The Open Inference Protocol, version 2, with its extension for binary tensors.
Inference read_open_inference(const Request& request, const ServedModel& model);
std::string open_inference_metadata(const ServedModel& model);

/// MLflow's /invocations.
Inference read_invocation(const Request& request, const ServedModel& model);

/// Members of a JSON object that name the model's version and run.
std::string version_members(const ModelVersion& version);

/// Of a request's params, those that say how to read a table's cells.
Params table_params(const nlohmann::json& request, const char* field);

}  // namespace mlbuild::trainer
