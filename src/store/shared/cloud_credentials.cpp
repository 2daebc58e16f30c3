#include "store/shared/cloud_credentials.h"

#include <fmt/format.h>

#include <ctime>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/error.h"
#include "base/saved_text.h"
#include "os/fs/files.h"
#include "os/machine.h"
#include "os/process/program.h"
#include "os/process/wait_notice.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;
using Profile = std::map<std::string, std::string>;

std::string borrowed_file;

std::string own(const std::string& name) {
  return environment_variable(name).value_or("");
}

std::string borrowed(const std::string& name) {
  const std::string text = borrowed_file.empty() ? "" : try_read_file(borrowed_file).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(name + "=")) {
      return std::string(line.substr(name.size() + 1));
    }
  }
  return {};
}

std::string first_set(const Strings& names, const std::string& otherwise = {}) {
  for (const auto& source : {own, borrowed}) {
    for (const std::string& name : names) {
      if (const std::string value = source(name); !value.empty()) {
        return std::string(trim(value));
      }
    }
  }
  return otherwise;
}

/// What a vendor's command last printed. These keep a credential until some minutes before it expires, so one
/// that does not say when is good for a short while.
class RenewedAnswer {
 public:
  static constexpr int64_t kShortWhileMs = 120'000;

  explicit RenewedAnswer(Strings words, int64_t (*lifetime_ms)(const std::string&) = nullptr)
      : words_(std::move(words)), lifetime_ms_(lifetime_ms) {}

  /// `instead` is another way, for the hint.
  std::string get(const std::string& instead) {
    const std::lock_guard lock(mutex_);
    if (unix_milliseconds() >= renew_at_ms_) {
      const WaitNotice notice(fmt::format("credentials from `{}`", join(words_, " ")));
      answer_ = find_program(words_[0])
                    ? run_program({.words = words_, .timeout = 120, .interruptible = false})
                    : Completion{127, "", words_[0] + " is not on PATH"};
      const bool can_tell = answer_.status == 0 && lifetime_ms_ != nullptr;
      renew_at_ms_ = unix_milliseconds() + (can_tell ? lifetime_ms_(answer_.out) : kShortWhileMs);
    }
    if (answer_.status != 0 || trim(answer_.out).empty()) {
      throw failure(fmt::format("`{}` gave no credentials: {}; {}", join(words_, " "),
                                Completion{answer_.status, "", answer_.err}.error_output(3), instead));
    }
    return std::string(trim(answer_.out));
  }

 private:
  Strings words_;
  int64_t (*lifetime_ms_)(const std::string&);
  std::mutex mutex_;
  Completion answer_;
  int64_t renew_at_ms_ = 0;
};

std::string text_at(const Json& object, const char* name) {
  return object.contains(name) && object[name].is_string() ? object[name].get<std::string>() : "";
}

/// Half of what is left of the keys' life.
int64_t aws_lifetime_ms(const std::string& answer) {
  constexpr int64_t kLongestMs = 900'000;
  std::tm time{};
  const std::string expiry = text_at(Json::parse(answer, nullptr, false), "Expiration");
  if (strptime(expiry.c_str(), "%Y-%m-%dT%H:%M:%S%z", &time) == nullptr) {
    return RenewedAnswer::kShortWhileMs;
  }
  const int64_t offset = time.tm_gmtoff;
  return std::min(((timegm(&time) - offset) * 1000 - unix_milliseconds()) / 2, kLongestMs);
}

/// Adds the settings under any of these headers. One that is indented below `s3 =` is named `s3.NAME`.
/// Says whether there is such a section.
bool read_section(const std::string& file, const Strings& headers, Profile& into) {
  const std::string text = plain_text(try_read_file(file).value_or(""), file);
  bool inside = false;
  bool is_found = false;
  std::string group;
  size_t group_indent = 0;
  for (const std::string_view raw : split(text, '\n')) {
    const std::string_view line = trim(raw);
    const size_t equals = line.find('=');
    if (line.starts_with('[')) {
      inside = contains(headers, std::string(trim(line.substr(1, line.find(']') - 1))));
      is_found = is_found || inside;
      group.clear();
    } else if (inside && equals != std::string_view::npos && !line.starts_with('#') &&
               !line.starts_with(';')) {
      const std::string name = lowercase(trim(line.substr(0, equals)));
      const std::string_view value = trim(line.substr(equals + 1));
      const size_t indent = raw.find_first_not_of(" \t");
      if (group.empty() || indent <= group_indent) {
        group = value.empty() ? name + "." : "";
        group_indent = indent;
      }
      into[group + name] = value;
    }
  }
  return is_found;
}

const Profile& aws_profile() {
  static const Profile kept = [] {
    const std::string name = first_set({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}, "default");
    const std::string config = first_set({"AWS_CONFIG_FILE"}, own("HOME") + "/.aws/config");
    Profile profile;
    for (const std::string& file :
         {config, first_set({"AWS_SHARED_CREDENTIALS_FILE"}, own("HOME") + "/.aws/credentials")}) {
      read_section(file, {name, "profile " + name}, profile);
    }
    if (profile.contains("services") && !read_section(config, {"services " + profile["services"]}, profile)) {
      throw failure(fmt::format("{} has no [services {}], which the profile {} names", printable(config),
                                printable(profile["services"]), printable(name)));
    }
    return profile;
  }();
  return kept;
}

void take_keys_from_cli(AwsSettings& settings) {
  static RenewedAnswer answer({"aws", "configure", "export-credentials", "--format", "process"},
                              aws_lifetime_ms);
  const Json keys = Json::parse(answer.get("roles and single sign-on need version 2 of AWS's CLI, logged in"),
                                nullptr, false);
  settings.key_id = text_at(keys, "AccessKeyId");
  settings.secret = text_at(keys, "SecretAccessKey");
  settings.token = text_at(keys, "SessionToken");
  if (settings.key_id.empty() || settings.secret.empty()) {
    throw failure("`aws configure export-credentials` printed something other than keys");
  }
}

}  // namespace

std::string aws_endpoint() {
  Profile profile = aws_profile();
  if (lowercase(first_set({"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"},
                          profile["ignore_configured_endpoint_urls"])) == "true") {
    return {};
  }
  return first_set({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"},
                   profile[profile.contains("s3.endpoint_url") ? "s3.endpoint_url" : "endpoint_url"]);
}

AwsSettings aws_settings() {
  const Profile& kept = aws_profile();
  Profile profile = kept;
  AwsSettings settings{profile["aws_access_key_id"],
                       profile["aws_secret_access_key"],
                       profile["aws_session_token"],
                       first_set({"AWS_REGION", "AWS_DEFAULT_REGION"},
                                 profile["region"].empty() ? "us-east-1" : profile["region"]),
                       aws_endpoint(),
                       first_set({"AWS_CA_BUNDLE"}, profile["ca_bundle"])};
  const bool has_own_role = !first_set({"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                                        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"})
                                 .empty();
  // A pod that can renew its own keys does not depend on those that it was lent.
  const bool borrows = own("AWS_ACCESS_KEY_ID").empty() && !(has_own_role && find_program("aws"));
  if (const auto source = borrows ? borrowed : own; !source("AWS_ACCESS_KEY_ID").empty()) {
    settings.key_id = source("AWS_ACCESS_KEY_ID");
    settings.secret = source("AWS_SECRET_ACCESS_KEY");
    settings.token = source("AWS_SESSION_TOKEN");
  } else if (kept.contains("role_arn") || kept.contains("sso_session") || kept.contains("sso_start_url") ||
             (settings.key_id.empty() && (kept.contains("credential_process") || has_own_role))) {
    take_keys_from_cli(settings);
  } else if (settings.key_id.empty()) {
    try {
      take_keys_from_cli(settings);
    } catch (const Error&) {
      settings.key_id.clear();  // The machine has no role, and the bucket may be public.
    }
  }
  return settings;
}

std::string google_endpoint() {
  return first_set({"STORAGE_EMULATOR_HOST"}, "https://storage.googleapis.com");
}

std::string google_token() {
  static RenewedAnswer answer({"gcloud", "auth", "print-access-token"});
  const std::string token = first_set({"CLOUDSDK_AUTH_ACCESS_TOKEN"});
  return token.empty() ? answer.get("log in, or set CLOUDSDK_AUTH_ACCESS_TOKEN") : token;
}

std::string azure_endpoint(const std::string& account) {
  return first_set({"AZURE_STORAGE_SERVICE_ENDPOINT"}, "https://" + account + ".blob.core.windows.net");
}

std::string azure_signature() {
  const std::string signature = first_set({"AZURE_STORAGE_SAS_TOKEN"});
  return signature.substr(signature.starts_with('?') ? 1 : 0);
}

std::string azure_token(bool is_for_cache) {
  static RenewedAnswer answer({"az", "account", "get-access-token", "--resource",
                               "https://storage.azure.com/", "--query", "accessToken", "--output", "tsv"});
  const std::string token = is_for_cache ? cache_token() : "";
  return token.empty() ? answer.get("log in, or set AZURE_STORAGE_SAS_TOKEN") : token;
}

std::string cache_token() {
  return first_set({"MLBUILD_REMOTE_CACHE_TOKEN"});
}

Variables::Map credentials_to_lend(const std::string& url) {
  if (url.starts_with("s3://")) {
    const AwsSettings aws = aws_settings();
    return {{"AWS_ACCESS_KEY_ID", aws.key_id},
            {"AWS_SECRET_ACCESS_KEY", aws.secret},
            {"AWS_SESSION_TOKEN", aws.token},
            {"AWS_REGION", aws.region},
            {"AWS_ENDPOINT_URL_S3", aws.endpoint}};
  }
  if (url.starts_with("gs://")) {
    return {{"CLOUDSDK_AUTH_ACCESS_TOKEN", google_token()}, {"STORAGE_EMULATOR_HOST", google_endpoint()}};
  }
  if (url.starts_with("az://")) {
    return {{"AZURE_STORAGE_SAS_TOKEN", azure_signature()},
            {"AZURE_STORAGE_SERVICE_ENDPOINT", own("AZURE_STORAGE_SERVICE_ENDPOINT")},
            {"MLBUILD_REMOTE_CACHE_TOKEN", azure_signature().empty() ? azure_token(true) : ""}};
  }
  return {{"MLBUILD_REMOTE_CACHE_TOKEN", cache_token()}};
}

void borrow_credentials(const std::string& file) {
  borrowed_file = file;
}

}  // namespace mlbuild
