#include "store/bucket.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/path.h"
#include "base/saved_text.h"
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

HttpRequest request_for(const std::string& url) {
  if (url.starts_with("gs://")) {
    const std::string endpoint = first_set({"STORAGE_EMULATOR_HOST"}, "https://storage.googleapis.com");
    return {.url = join_path(endpoint, url_escaped(url.substr(url.find("//") + 2)))};
  }
  return url.starts_with("s3://") ? s3_request(url) : HttpRequest{.url = url};
}

}  // namespace mlbuild
