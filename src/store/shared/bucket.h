#pragma once

#include <functional>
#include <string>
#include <vector>

#include "os/net/http.h"

namespace mlbuild {

/// A request for `s3://bucket/key`, which follows the bucket to its region. Without keys it is not signed.
/// `query` must have its names sorted, each with its `=`.
HttpRequest s3_request(const std::string& url, const std::string& query = {});

/// A request for an https, http, file, s3 or gs URL.
HttpRequest request_for(const std::string& url);

/// The text of the first element of that name in one of S3's answers; empty if there is none.
std::string xml_text(std::string_view xml, const std::string& name);

struct BucketObject {
  std::string path;  ///< What follows the folder in its key.
  uint64_t size = 0;
  std::string etag;
};

/// Shows `take` the objects below `s3://bucket/prefix/`, a page at a time and in the order of their keys,
/// until it returns false. Says whether it saw them all.
bool list_bucket(const std::string& folder,
                 const std::function<bool(const std::vector<BucketObject>&)>& take);

}  // namespace mlbuild
