#include "os/net/download.h"

#include <random>

#include "base/error.h"
#include "base/units.h"
#include "os/fs/files.h"
#include "os/process/interrupt.h"
#include "os/process/wait_notice.h"

namespace mlbuild {
namespace {

constexpr int kMostFailures = 4;  // In a row, with no new byte.
constexpr int kMostRateLimits = 10;
constexpr double kFirstPause = 0.25;
constexpr double kLongestPause = 900;

bool asks_to_slow_down(const HttpRequest& request, const HttpResponse& response) {
  return response.status == 429 ||
         (response.status == 503 && (!response.code.empty() || !request.aws_region.empty()));
}

std::string cause_of_refusal(HttpRequest request, HttpResponse response) {
  if (request.aws_region.empty() || response.status / 100 != 4) {
    return response.error;
  }
  // The answer to a HEAD has no body to name the cause.
  if (request.method == "HEAD") {
    request.method = "GET";
    request.range_end = 1;
    if (const HttpResponse told = send_request(request); !told.code.empty()) {
      response = told;
    }
  }
  const bool may_be_a_miss = request.method == "GET" && response.status == 403 &&
                             (response.code.empty() || response.code == "AccessDenied");
  return response.error + (may_be_a_miss ? "; the keys need s3:GetObject and s3:ListBucket" : "");
}

}  // namespace

HttpResponse download(HttpRequest request, const PauseListener& before_pause) {
  uint64_t most_bytes = 0;
  int failures = 0;
  int rate_limits = 0;
  while (true) {
    HttpResponse response = send_request(request);
    const bool refused_range = response.status == 416 && request.resume_from > 0;
    if (response.error.empty() || (!response.transient && !refused_range)) {
      return response;
    }
    const uint64_t size = status_of(request.save_to).size;
    if (size > most_bytes) {
      most_bytes = size;
      failures = 0;
    }
    const bool is_limited = response.status == 429;
    const double backoff = is_limited ? 1 << rate_limits++ : kFirstPause * (1 << failures++);
    const double pause = response.retry_after > 0 ? static_cast<double>(response.retry_after) : backoff;
    if (pause > kLongestPause) {
      response.error += ", and the server asks for a wait of " + std::to_string(response.retry_after) + "s";
    }
    if (failures == kMostFailures || rate_limits == kMostRateLimits || pause > kLongestPause) {
      return response;
    }
    request.resume_from = refused_range ? 0 : size;
    before_pause(response, pause);
    if (pause >= kSecondsOfSilence) {
      announce_wait(duration_text(pause) + " before the next try of " +
                    printable(url_for_display(request.url)) + ": " +
                    (is_limited ? "the server limits requests" : response.error));
    }
    interruptible_sleep(pause);
  }
}

HttpResponse send_with_retries(HttpRequest request) {
  constexpr int kTries = 3;
  constexpr int kMostSlowDowns = 8;
  constexpr long kPatienceSeconds = 10;
  // Small files may be replaced between two requests, and cost little to get again.
  constexpr uint64_t kLeastResumed = 256 * kKiB;
  const bool reads = request.method == "GET" || request.method == "HEAD";
  // A server may be silent for a while as it stores a body.
  request.patience_seconds =
      reads ? kPatienceSeconds : 3 * kPatienceSeconds + static_cast<long>(request.body_size / (16 * kMiB));
  for (int failures = 0, slow_downs = 0;;) {
    HttpResponse response = send_request(request);
    if (response.error.empty() || (reads && response.status == 404)) {
      return response;
    }
    const uint64_t size = request.save_to.empty() ? 0 : status_of(request.save_to).size;
    if (response.transient && size > std::max(request.resume_from, kLeastResumed)) {
      request.resume_from = size;
      failures = 0;
    } else if (asks_to_slow_down(request, response) && slow_downs < kMostSlowDowns) {
      // Threads that were refused together must not come back together.
      std::random_device random;
      interruptible_sleep(std::uniform_real_distribution(0.5, 1.0)(random) * kFirstPause *
                          (1 << slow_downs++));
    } else if (response.transient && !response.timed_out && ++failures < kTries) {
      interruptible_sleep(0.2 * failures);
    } else {
      throw failure(cause_of_refusal(request, response));
    }
  }
}

}  // namespace mlbuild
