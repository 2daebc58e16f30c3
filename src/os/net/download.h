#pragma once

#include <functional>

#include "os/net/http.h"

namespace mlbuild {

/// Told why a download is about to pause, and for how many seconds. It may throw to end the download.
using PauseListener = std::function<void(const HttpResponse&, double)>;

/// Sends a request that has `save_to` until the file is whole or the trouble lasts, and gives the last
/// response. A broken transfer goes on from its last byte, and a 429 is waited out.
HttpResponse download(HttpRequest request, const PauseListener& before_pause);

/// Sends a request to a file server, again if the trouble may pass, and throws if it lasts. A GET or HEAD may
/// come back with 404. A download that stalls goes on from its last byte, and a request to slow down is
/// obeyed for up to a minute. A server that was silent from the start is not waited for again.
HttpResponse send_with_retries(HttpRequest request);

}  // namespace mlbuild
