#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/text.h"

namespace mlbuild {

/// Bytes so far, and bytes in all (0 if unknown). It may throw to end the transfer.
using TransferProgress = std::function<void(uint64_t, uint64_t)>;

struct HttpRequest {
  std::string url;  ///< https, http or file.
  std::string method = "GET";
  Strings headers;
  std::string credentials;  ///< USER:PASSWORD, or the keys to sign with.
  std::string aws_region;   ///< Set to have it signed for S3.
  /// Aims a request that failed at the region where S3 says that its bucket is. Says whether to send it
  /// again.
  std::function<bool(HttpRequest&, const std::string& region)> follow_region;

  std::string body;
  std::string body_file;  ///< In place of `body`: `body_size` bytes of this file, from `body_offset`.
  uint64_t body_offset = 0;
  uint64_t body_size = 0;

  std::string save_to;         ///< A file for the answer, in place of the response's `body`.
  TransferProgress progress;   ///< Of `body_file` if there is one, and else of the answer.
  long patience_seconds = 60;  ///< For a connection, and for the next byte.
  /// Asks only for what follows this many bytes of `save_to`. If the server sends all, the file starts anew.
  uint64_t resume_from = 0;
  uint64_t range_end = 0;    ///< If set, asks only for the bytes before this one.
  std::string certificates;  ///< A file to trust in place of `certificate_bundle`.
  bool is_slow = false;      ///< The server may work for minutes before it answers.
};

struct HttpResponse {
  long status = 0;
  std::string error;       ///< Empty on success.
  std::string code;        ///< A bucket's own name for the error, such as ExpiredToken.
  bool transient = false;  ///< Whether another try might go better.
  bool timed_out = false;
  std::string body;
  std::string etag;
  std::optional<uint64_t> length;  ///< The Content-Length header.
  std::string link;                ///< The Link header.
  std::string bucket_region;
  int64_t retry_after = 0;  ///< Seconds; 0 if the server named none.
};

/// Follows redirects and the usual proxy and certificate variables. Trouble at the remote end, such as a
/// redirect that cannot be followed, is in the response; trouble here is thrown.
HttpResponse send_request(const HttpRequest& request);

/// The text of the first element of that name in a bucket's answer; empty if there is none.
std::string xml_text(std::string_view xml, const std::string& name);

/// The file of trusted certificates: the user's, or else the system's; empty if there is none. The libraries
/// that a package carries know only where it was on the machine that built them.
std::string certificate_bundle();

/// The last part of the URL's path, with its escapes decoded.
std::string url_file_name(const std::string& url);

/// The URL without a password or query, either of which may be a credential.
std::string url_for_display(const std::string& url);

/// With all but letters, digits, `-._~` and `/` escaped.
std::string url_escaped(std::string_view text);
/// The bytes in `kept` stay escaped.
std::string url_unescaped(std::string_view text, std::string_view kept = {});

}  // namespace mlbuild
