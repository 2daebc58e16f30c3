#pragma once

#include <functional>
#include <string>
#include <vector>

#include "os/net/http.h"

namespace mlbuild {

/// The shared cache needs a login to Google or Azure. Other buckets may be public.
enum class BucketUse : uint8_t { Cache, Input };

/// A request for `s3://bucket/key`, `gs://bucket/key` or `az://account/container/key`, with the user's
/// credentials. It follows an S3 bucket to its region. `query` must have its names sorted, each with its `=`.
HttpRequest bucket_request(const std::string& url, BucketUse use, const std::string& query = {});

/// A request for an https, http, file, s3 or gs URL.
HttpRequest request_for(const std::string& url);

struct BucketObject {
  std::string path;  ///< What follows the folder in its key.
  uint64_t size = 0;
  std::string etag;
};

/// Shows `take` the objects below a bucket's folder, whose URL ends in a slash, a page at a time and in the
/// order of their keys, until it returns false. Says whether it saw them all.
bool list_bucket(const std::string& folder, BucketUse use,
                 const std::function<bool(const std::vector<BucketObject>&)>& take);

}  // namespace mlbuild
