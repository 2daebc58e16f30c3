#pragma once

#include <string>

#include "os/http.h"

namespace mlbuild {

/// A request for `s3://bucket/key`, by the usual AWS variables and profile; without keys it is not signed.
/// `query` must have its names sorted, each with its `=`.
HttpRequest s3_request(const std::string& url, const std::string& query = {});

/// A request for an https, http, file, s3 or gs URL.
HttpRequest request_for(const std::string& url);

}  // namespace mlbuild
