#include "serve/service.h"

#include <algorithm>
#include <chrono>

namespace mlbuild::trainer {
namespace {

constexpr std::string_view kModels = "/v2/models/";

/// It takes as long, however much of the text is right.
bool equals_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t index = 0; index < given.size(); ++index) {
    difference |= static_cast<unsigned char>(given[index] ^ secret[index % secret.size()]);
  }
  return difference == 0;
}

/// What follows the model's name and version in a path; nothing if it names others.
std::optional<std::string> below_model(const std::string& path, const ModelVersion& version) {
  const std::string whole = path + "/";
  const std::string model = std::string(kModels) + version.name + "/";
  for (const std::string& start :
       {model + "versions/" + version.number + "/", model + "versions/" + version.alias + "/", model}) {
    if (whole.starts_with(start)) {
      return whole.substr(start.size());
    }
  }
  return std::nullopt;
}

}  // namespace

Service::Service(HttpServer& server, std::string token, int64_t most_samples)
    : server_(server),
      token_(std::move(token)),
      most_samples_(most_samples),
      batcher_(most_samples, std::bind_front(&HttpServer::dispatch, &server)) {}

void Service::use(std::shared_ptr<ServedModel> model) {
  const std::lock_guard lock(mutex_);
  model_.swap(model);
}

/// The first member is the Open Inference Protocol's, and the others are MLflow's.
Response Service::refusal(int status, const std::string& problem) {
  constexpr size_t kLongest = 2000;
  const std::lock_guard lock(mutex_);
  ++statuses_[status];
  return {status, fmt::format(R"({{"error":{0},"error_code":"{1}","message":{0}}})",
                              json_string(problem.substr(0, kLongest)),
                              status == 429  ? "REQUEST_LIMIT_EXCEEDED"
                              : status < 500 ? "BAD_REQUEST"
                                             : "INTERNAL_ERROR")};
}

Response Service::refusal(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const TooLarge& error) {
    return refusal(413, error.what());
  } catch (const Error& error) {
    return refusal(400, error.what());
  } catch (const std::exception& error) {
    return refusal(500, error.what());
  }
}

bool Service::is_probe(const Request& request) const {
  const std::string& path = request.path;
  return path == "/ping" || path == "/health" || path == "/v2/health/live" || path == "/v2/health/ready";
}

Response Service::admit(const Request& request) {
  if (!token_.empty() && !is_probe(request) &&
      !equals_secret(request.header("authorization"), "Bearer " + token_)) {
    Response response = refusal(401, "send the server's token, in the header Authorization: Bearer TOKEN");
    response.headers.emplace_back("WWW-Authenticate", "Bearer");
    return response;
  }
  // Any site that its user visits could otherwise have a browser ask a server on the loopback address.
  if (token_.empty() && !request.header("origin").empty()) {
    return refusal(403, "a web page may ask only a server that has a token");
  }
  if (const std::string_view encoding = request.header("content-encoding");
      !encoding.empty() && encoding != "identity") {
    return refusal(415, "the server takes no Content-Encoding; send the body uncompressed");
  }
  return {};
}

std::string Service::metrics_text(const ModelVersion& version) {
  std::string text;
  const auto declare = [&](const char* name, const char* type, const char* help) {
    text += fmt::format("# HELP mlbuild_{0} {1}\n# TYPE mlbuild_{0} {2}\n", name, help, type);
  };
  const std::lock_guard lock(mutex_);
  declare("model_info", "gauge", "The version that is served.");
  text += fmt::format("mlbuild_model_info{{name=\"{}\",version=\"{}\",run=\"{}\"}} 1\n", version.name,
                      version.number, version.run);
  declare("requests_total", "counter", "Predictions and refusals, by status.");
  for (const auto& [status, count] : statuses_) {
    text += fmt::format("mlbuild_requests_total{{code=\"{}\"}} {}\n", status, count);
  }
  declare("batches_total", "counter", "Runs of the network.");
  text += fmt::format("mlbuild_batches_total {}\n", batcher_.batches());
  declare("open_connections", "gauge", "Those that count towards the limit.");
  text += fmt::format("mlbuild_open_connections {}\n", server_.open_connections());
  declare("request_seconds", "histogram", "From a request's samples to its answer.");
  int64_t count = 0;
  for (size_t index = 0; index < durations_.size(); ++index) {
    text += fmt::format("mlbuild_request_seconds_bucket{{le=\"{}\"}} {}\n",
                        index < kBuckets.size() ? fmt::to_string(kBuckets.at(index)) : "+Inf",
                        count += durations_.at(index));
  }
  return text +
         fmt::format("mlbuild_request_seconds_sum {}\nmlbuild_request_seconds_count {}\n", seconds_, count);
}

Response Service::answer_get(const Request& request, const ServedModel& model) {
  const std::string& path = request.path;
  const std::optional<std::string> rest = below_model(path, model.version);
  if (is_probe(request) || rest == "ready/") {
    const bool is_well = !server_.is_draining() || path == "/v2/health/live";
    return {is_well ? 200 : 503,
            fmt::format(R"({{"{}":{}}})", path.ends_with("live") ? "live" : "ready", is_well)};
  }
  if (path == "/v2" || path == "/v2/") {
    return {.body = R"({"name":"mlbuild","version":"2","extensions":["binary_tensor_data"]})"};
  }
  if (path == "/metrics") {
    return {.body = metrics_text(model.version), .type = "text/plain; version=0.0.4"};
  }
  if (rest == "") {
    return {.body = open_inference_metadata(model)};
  }
  return refusal(404, fmt::format("there is no such path; this server has version {1} of {0}, and takes a "
                                  "POST at /invocations or {2}{0}/infer",
                                  model.version.name, model.version.number, kModels));
}

void Service::infer(Inference inference, const std::shared_ptr<ServedModel>& model, const Request& request,
                    const Reply& reply) {
  const auto began = std::chrono::steady_clock::now();
  std::vector<Array> inputs = model->prepare(inference.samples, most_samples_);
  auto finish = [this, began, model, reply, respond = std::move(inference.respond)](
                    std::vector<Array> results, const std::exception_ptr& thrown) {
    Response response;
    try {
      response = thrown ? refusal(thrown) : respond(*model, model->answer(std::move(results)));
    } catch (const std::exception&) {
      response = refusal(std::current_exception());
    }
    if (response.status == 200) {
      const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
      const std::lock_guard lock(mutex_);
      ++statuses_[response.status];
      ++durations_.at(std::ranges::lower_bound(kBuckets, seconds) - kBuckets.begin());
      seconds_ += seconds;
    }
    reply(std::move(response));
  };
  // Some clients close their end as soon as they have sent, and still read an answer that comes soon.
  auto is_abandoned = [began, has_left = request.has_left] {
    return std::chrono::steady_clock::now() - began > std::chrono::milliseconds(100) && has_left();
  };
  batcher_.submit({model, std::move(inputs), std::move(finish), std::move(is_abandoned)});
}

void Service::handle(Request request, Reply reply) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<ServedModel> model = model_;
  lock.unlock();
  const bool is_invocation = request.path == "/invocations";
  try {
    if (!is_invocation && below_model(request.path, model->version) != "infer/") {
      reply(answer_get(request, *model));
    } else if (request.method != "POST") {
      reply(refusal(405, "this path takes a POST"));
    } else {
      infer(is_invocation ? read_invocation(request, *model) : read_open_inference(request, *model), model,
            request, reply);
    }
  } catch (const std::exception&) {
    reply(refusal(std::current_exception()));
  }
}

}  // namespace mlbuild::trainer
