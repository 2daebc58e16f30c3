#include "os/download.h"

#include "os/files.h"
#include "os/interrupt.h"

namespace mlbuild {
namespace {

constexpr int kMostFailures = 4;  // In a row, with no new byte.
constexpr int kMostRateLimits = 10;
constexpr double kFirstPause = 0.25;
constexpr double kLongestPause = 900;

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
    interruptible_sleep(pause);
  }
}

}  // namespace mlbuild
