#include "store/shared/bucket.h"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/path.h"
#include "base/units.h"
#include "base/unless_failed.h"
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

  HttpRequest request{.certificates = aws.certificates};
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

void add_bearer_token(HttpRequest& request, BucketUse use, const std::function<std::string()>& ask) {
  if (const std::optional<std::string> token = use == BucketUse::Cache ? ask() : unless_failed(ask)) {
    request.headers.push_back("Authorization: Bearer " + *token);
  }
}

/// `path` starts with the account.
HttpRequest azure_request(const std::string& path, BucketUse use, const std::string& query) {
  const std::string account = path.substr(0, path.find('/'));
  HttpRequest request{.url = join_path(azure_endpoint(account), path.substr(account.size() + 1)),
                      .headers = {"x-ms-version: 2021-08-06"}};
  Strings parts{query, azure_signature()};
  if (parts[1].empty()) {
    add_bearer_token(request, use, [&] { return azure_token(use == BucketUse::Cache); });
  }
  std::erase(parts, "");
  request.url += parts.empty() ? "" : "?" + join(parts, "&");
  return request;
}

std::string query_escaped(std::string_view text) {
  return replace_all(url_escaped(text), "/", "%2F");
}

struct BucketPage {
  std::vector<BucketObject> objects;  ///< With their whole keys.
  std::string next;                   ///< Empty for the last page.
};

/// The answer must have the element `top`.
std::string get_listing(const HttpRequest& request, const std::string& top) {
  HttpResponse response = send_with_retries(request);
  if (!contains(response.body, "</" + top + ">")) {
    throw failure(response.status == 404
                      ? "there is no such bucket"
                      : fmt::format("the answer, of status {}, is no listing", response.status));
  }
  return std::move(response.body);
}

std::vector<std::string_view> xml_elements(std::string_view xml, const std::string& name) {
  std::vector<std::string_view> elements;
  for (size_t at = xml.find("<" + name + ">"); at != std::string::npos;
       at = xml.find("<" + name + ">", at + 1)) {
    elements.push_back(xml.substr(at, xml.find("</" + name + ">", at) - at));
  }
  return elements;
}

/// Google's buckets take S3's request too.
BucketPage s3_page(const std::string& bucket, BucketUse use, const std::string& prefix,
                   const std::string& token) {
  const std::string query = (token.empty() ? "" : "continuation-token=" + query_escaped(token) + "&") +
                            "encoding-type=url&list-type=2&prefix=" + query_escaped(prefix);
  const std::string xml = get_listing(bucket_request(bucket + "/", use, query), "ListBucketResult");
  const bool is_escaped = xml_text(xml, "EncodingType") == "url";
  BucketPage page;
  for (const std::string_view entry : xml_elements(xml, "Contents")) {
    const std::string key = xml_text(entry, "Key");
    page.objects.push_back({is_escaped ? url_unescaped(replace_all(key, "+", " ")) : key,
                            parse_size(xml_text(entry, "Size")).value_or(0), xml_text(entry, "ETag")});
  }
  if (xml_text(xml, "IsTruncated") == "true") {
    page.next = xml_text(xml, "NextContinuationToken");
    if (page.next.empty()) {
      throw failure("the listing breaks off without a way to its next page");
    }
  }
  return page;
}

BucketPage azure_page(const std::string& container, BucketUse use, const std::string& prefix,
                      const std::string& marker) {
  const std::string query = "comp=list" + (marker.empty() ? "" : "&marker=" + query_escaped(marker)) +
                            "&prefix=" + query_escaped(prefix) + "&restype=container";
  const std::string xml = get_listing(bucket_request(container, use, query), "EnumerationResults");
  BucketPage page{.next = xml_text(xml, "NextMarker")};
  for (const std::string_view entry : xml_elements(xml, "Blob")) {
    const std::string plain = replace_all(entry, "<Name Encoded=\"true\">", "<Name>");
    const std::string name = xml_text(plain, "Name");
    if (xml_text(entry, "ResourceType") != "directory") {
      page.objects.push_back({plain == entry ? name : url_unescaped(name),
                              parse_size(xml_text(entry, "Content-Length")).value_or(0),
                              xml_text(entry, "Etag")});
    }
  }
  return page;
}

}  // namespace

HttpRequest bucket_request(const std::string& url, BucketUse use, const std::string& query) {
  if (url.starts_with("s3://")) {
    return s3_request(url, query);
  }
  if (url.starts_with("az://")) {
    return azure_request(url_escaped(url.substr(url.find("//") + 2)), use, query);
  }
  HttpRequest request = request_for(url);
  request.url += query.empty() ? "" : "?" + query;
  add_bearer_token(request, use, google_token);
  return request;
}

bool list_bucket(const std::string& folder, BucketUse use,
                 const std::function<bool(const std::vector<BucketObject>&)>& take) {
  const bool is_azure = folder.starts_with("az://");
  size_t end = folder.find('/', folder.find("//") + 2);
  end = is_azure ? folder.find('/', end + 1) : end;
  const std::string prefix = folder.substr(end + 1);
  for (std::string token;;) {
    BucketPage page = (is_azure ? azure_page : s3_page)(folder.substr(0, end), use, prefix, token);
    std::erase_if(page.objects, [&](const BucketObject& object) { return !object.path.starts_with(prefix); });
    for (BucketObject& object : page.objects) {
      object.path.erase(0, prefix.size());
      std::erase(object.etag, '"');
    }
    if (!take(page.objects) || page.next.empty()) {
      return page.next.empty();
    }
    if (std::exchange(token, page.next) == page.next) {
      throw failure("the listing breaks off without a way to its next page");
    }
  }
}

HttpRequest request_for(const std::string& url) {
  if (url.starts_with("gs://")) {
    return {.url = join_path(google_endpoint(), url_escaped(url.substr(url.find("//") + 2)))};
  }
  return url.starts_with("s3://") ? s3_request(url, "") : HttpRequest{.url = url};
}

}  // namespace mlbuild
