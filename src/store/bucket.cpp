#include "store/bucket.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/path.h"
#include "base/saved_text.h"
#include "base/units.h"
#include "os/download.h"
#include "os/files.h"
#include "os/machine.h"

namespace mlbuild {
namespace {

using Profile = std::map<std::string, std::string>;

std::string first_set(const Strings& variables, const std::string& otherwise = {}) {
  for (const std::string& name : variables) {
    if (std::string value = environment_variable(name).value_or(""); !value.empty()) {
      return value;
    }
  }
  return otherwise;
}

Profile read_profile() {
  const std::string name = first_set({"AWS_PROFILE"}, "default");
  const std::string folder = first_set({"HOME"}) + "/.aws";
  Profile profile;
  for (const std::string& file : {first_set({"AWS_CONFIG_FILE"}, folder + "/config"),
                                  first_set({"AWS_SHARED_CREDENTIALS_FILE"}, folder + "/credentials")}) {
    const std::string text = plain_text(try_read_file(file).value_or(""));
    bool inside = false;
    for (const std::string_view raw : split(text, '\n')) {
      const std::string_view line = trim(raw);
      if (line.starts_with('[')) {
        inside = line.starts_with("[" + name + "]") || line.starts_with("[profile " + name + "]");
      } else if (const size_t equals = line.find('='); inside && equals != std::string_view::npos) {
        profile[lowercase(trim(line.substr(0, equals)))] = trim(line.substr(equals + 1));
      }
    }
  }
  return profile;
}

}  // namespace

HttpRequest s3_request(const std::string& url, const std::string& query) {
  static const Profile kept = read_profile();
  Profile profile = kept;
  if (!first_set({"AWS_ACCESS_KEY_ID"}).empty()) {
    for (const char* name : {"aws_access_key_id", "aws_secret_access_key", "aws_session_token"}) {
      std::string variable = name;
      std::ranges::transform(variable, variable.begin(),
                             [](char letter) { return static_cast<char>(std::toupper(letter)); });
      profile[name] = first_set({variable});
    }
  }
  const std::string region = first_set({"AWS_REGION", "AWS_DEFAULT_REGION"},
                                       profile["region"].empty() ? "us-east-1" : profile["region"]);
  const std::string endpoint =
      first_set({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, profile["endpoint_url"]);
  const std::string path = url_escaped(url.substr(url.find("://") + 3));
  const std::string bucket = path.substr(0, path.find('/'));

  HttpRequest request;
  // A bucket with a dot in its name would not match the certificate as part of the host's.
  request.url = !endpoint.empty() ? join_path(endpoint.substr(0, endpoint.find_last_not_of('/') + 1), path)
                : contains(bucket, ".") ? fmt::format("https://s3.{}.amazonaws.com/{}", region, path)
                                        : fmt::format("https://{}.s3.{}.amazonaws.com{}", bucket, region,
                                                      path.substr(bucket.size()));
  request.url += query.empty() ? "" : "?" + query;
  if (!profile["aws_access_key_id"].empty()) {
    request.credentials = profile["aws_access_key_id"] + ":" + profile["aws_secret_access_key"];
    request.aws_region = region;
    request.headers = {"x-amz-content-sha256: UNSIGNED-PAYLOAD"};
    if (!profile["aws_session_token"].empty()) {
      request.headers.push_back("x-amz-security-token: " + profile["aws_session_token"]);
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
    const HttpResponse response = send_patiently(s3_request(bucket, query));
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
    const std::string endpoint = first_set({"STORAGE_EMULATOR_HOST"}, "https://storage.googleapis.com");
    return {.url = join_path(endpoint, url_escaped(url.substr(url.find("//") + 2)))};
  }
  return url.starts_with("s3://") ? s3_request(url) : HttpRequest{.url = url};
}

}  // namespace mlbuild
