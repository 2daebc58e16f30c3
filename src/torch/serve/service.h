#pragma once

#include <array>
#include <map>

#include "serve/batcher.h"
#include "serve/protocols.h"

namespace mlbuild::trainer {

/// The routes of `model serve`, with its token and its metrics. Thread-safe.
class Service : public HttpHandler {
 public:
  /// With an empty token, all may ask.
  Service(HttpServer& server, std::string token, int64_t most_samples);

  /// Requests that have begun finish on the model before.
  void use(std::shared_ptr<ServedModel> model);

  bool is_probe(const Request& request) const override;
  Response admit(const Request& request) override;
  void handle(Request request, Reply reply) override;
  Response refusal(int status, const std::string& problem) override;

 private:
  /// The upper ends of the histogram's buckets, in seconds.
  static constexpr std::array kBuckets{0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0};

  Response refusal(const std::exception_ptr& thrown);
  Response answer_get(const Request& request, const ServedModel& model);
  void infer(Inference inference, const std::shared_ptr<ServedModel>& model, const Request& request,
             const Reply& reply);
  std::string metrics_text(const ModelVersion& version);

  HttpServer& server_;
  const std::string token_;
  const int64_t most_samples_;
  Batcher batcher_;

  std::mutex mutex_;
  std::shared_ptr<ServedModel> model_;
  std::map<int, int64_t> statuses_;
  std::array<int64_t, kBuckets.size() + 1> durations_{};
  double seconds_ = 0;
};

}  // namespace mlbuild::trainer
