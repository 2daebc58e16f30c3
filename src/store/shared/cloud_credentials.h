#pragma once

#include <string>

#include "os/process/variables.h"

// Who the user is to each cloud: from variables and files, or else from the vendor's own command, which is
// asked again before its answer expires. Thread-safe. Errors hold no credential.
namespace mlbuild {

struct AwsSettings {
  std::string key_id;  ///< Empty if there are no credentials.
  std::string secret;
  std::string token;
  std::string region;
  std::string endpoint;      ///< Empty for AWS itself.
  std::string certificates;  ///< A file; empty for the usual one.
};

AwsSettings aws_settings();
std::string aws_endpoint();

std::string google_endpoint();
std::string google_token();

std::string azure_endpoint(const std::string& account);
/// A shared access signature, as a query; empty if there is none.
std::string azure_signature();
/// For the shared cache, that cache's token comes before a login.
std::string azure_token(bool is_for_cache);

/// The bearer token for an HTTP cache; empty if there is none.
std::string cache_token();

/// The variables that let another machine use the shared cache at `url`, for now.
Variables::Map credentials_to_lend(const std::string& url);

/// From now on, a variable that this process lacks is looked for in this file, which has NAME=VALUE lines and
/// may be renewed. Call it before there are threads.
void borrow_credentials(const std::string& file);

}  // namespace mlbuild
