#include "store/shared/bucket.h"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/path.h"
#include "base/units.h"
#include "os/net/download.h"
#include "store/shared/cloud_credentials.h"

namespace mlbuild {
namespace {

std::string s3_address(const std::string& path, const std::string& region, const std::string& endpoint) {
  const std::string bucket = path.substr(0, path.find('/'));
  if (!endpoint.empty()) {
    return join_path(endpoint.substr(0, endpoint.find_last_not_of('/') + 1), path);
  }
  // A bucket with a dot in its name would not match the certificate as part of the host's.
  return contains(bucket, ".")
             ? fmt::format("https://s3.{}.amazonaws.com/{}", region, path)
             : fmt::format("https://{}.s3.{}.amazonaws.com{}", bucket, region, path.substr(bucket.size()));
}

}  // namespace

HttpRequest s3_request(const std::string& url, const std::string& query) {
  static std::mutex mutex;
  static std::map<std::string, std::string> regions;  // Where buckets have said that they are.
  const AwsSettings aws = aws_settings();
  const std::string path = url_escaped(url.substr(url.find("://") + 3));
  const std::string bucket = path.substr(0, path.find('/'));
  const auto aim = [=](HttpRequest& request, const std::string& region) {
    request.url = s3_address(path, region, aws.endpoint) + (query.empty() ? "" : "?" + query);
    request.aws_region = aws.key_id.empty() ? "" : region;
  };

  HttpRequest request;
  std::unique_lock lock(mutex);
  const std::string assumed = regions.contains(bucket) ? regions.at(bucket) : aws.region;
  lock.unlock();
  aim(request, assumed);
  request.follow_region = [=](HttpRequest& moved, const std::string& region) {
    // It becomes part of a host's name.
    if (region == assumed ||
        region.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
      return false;
    }
    aim(moved, region);
    const std::lock_guard noting(mutex);
    regions[bucket] = region;
    return true;
  };
  if (!aws.key_id.empty()) {
    request.credentials = aws.key_id + ":" + aws.secret;
    request.headers = {"x-amz-content-sha256: UNSIGNED-PAYLOAD"};
    if (!aws.token.empty()) {
      request.headers.push_back("x-amz-security-token: " + aws.token);
    }
  }
  return request;
}

std::string xml_text(std::string_view xml, const std::string& name) {
  const size_t tag = xml.find("<" + name + ">");
  const size_t start = tag + name.size() + 2;
  std::string text(tag == std::string::npos ? "" : xml.substr(start, xml.find('<', start) - start));
  for (const auto& [entity, letter] : {std::pair("&quot;", "\""),
                                       {"&#34;", "\""},
                                       {"&apos;", "'"},
                                       {"&#39;", "'"},
                                       {"&lt;", "<"},
                                       {"&gt;", ">"},
                                       {"&amp;", "&"}}) {
    text = replace_all(text, entity, letter);
  }
  return text;
}

bool list_bucket(const std::string& folder,
                 const std::function<bool(const std::vector<BucketObject>&)>& take) {
  const auto escaped = [](std::string_view text) { return replace_all(url_escaped(text), "/", "%2F"); };
  const std::string bucket = folder.substr(0, folder.find('/', folder.find("//") + 2) + 1);
  const std::string prefix = folder.substr(bucket.size());
  for (std::string token;;) {
    const std::string query = (token.empty() ? "" : "continuation-token=" + escaped(token) + "&") +
                              "encoding-type=url&list-type=2&prefix=" + escaped(prefix);
    const HttpResponse response = send_with_retries(s3_request(bucket, query));
    const std::string_view xml = response.body;
    if (!contains(xml, "</ListBucketResult>")) {
      throw failure(response.status == 404
                        ? "there is no such bucket"
                        : fmt::format("the answer, of status {}, is no listing", response.status));
    }
    const bool is_escaped = xml_text(xml, "EncodingType") == "url";
    std::vector<BucketObject> page;
    for (size_t at = xml.find("<Contents>"); at != std::string::npos; at = xml.find("<Contents>", at + 1)) {
      const std::string_view entry = xml.substr(at, xml.find("</Contents>", at) - at);
      const std::string written = xml_text(entry, "Key");
      const std::string key = is_escaped ? url_unescaped(replace_all(written, "+", " ")) : written;
      if (key.starts_with(prefix)) {
        page.push_back({key.substr(prefix.size()), parse_size(xml_text(entry, "Size")).value_or(0),
                        replace_all(xml_text(entry, "ETag"), "\"", "")});
      }
    }
    const bool wants_more = take(page);
    const bool is_last = xml_text(xml, "IsTruncated") != "true";
    if (is_last || !wants_more) {
      return is_last;
    }
    if (const std::string last = std::exchange(token, xml_text(xml, "NextContinuationToken"));
        token.empty() || token == last) {
      throw failure("the listing breaks off without a way to its next page");
    }
  }
}

HttpRequest request_for(const std::string& url) {
  if (url.starts_with("gs://")) {
    return {.url = join_path(google_endpoint(), url_escaped(url.substr(url.find("//") + 2)))};
  }
  return url.starts_with("s3://") ? s3_request(url) : HttpRequest{.url = url};
}

}  // namespace mlbuild
