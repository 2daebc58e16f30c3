#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace mlbuild {

/// Bytes so far, and bytes in all (0 if unknown). It may throw to end the transfer.
using TransferProgress = std::function<void(uint64_t, uint64_t)>;

struct TransferResult {
  std::string error;       ///< Empty on success.
  bool transient = false;  ///< Whether another try might go better.
};

/// Copies an https, http or file URL to `path`, following redirects and the usual proxy and
/// certificate variables. Trouble at the far end is in the result; trouble here is thrown.
TransferResult download(const std::string& url, const std::string& path, const TransferProgress& progress);

/// The last part of the URL's path, with its escapes decoded.
std::string url_file_name(const std::string& url);

/// The URL without a password or query, either of which may be a credential.
std::string url_for_display(const std::string& url);

}  // namespace mlbuild
