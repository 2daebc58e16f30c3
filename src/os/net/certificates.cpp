#include "os/net/certificates.h"

#include "os/fs/files.h"
#include "os/process/variables.h"

namespace mlbuild {

std::string certificate_bundle() {
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (std::string bundle = environment_variable(variable).value_or(""); !bundle.empty()) {
      return bundle;
    }
  }
  // Debian and Arch, Red Hat, SUSE, and others.
  for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                             "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (status_of(bundle).is_file()) {
      return bundle;
    }
  }
  return {};
}

}  // namespace mlbuild
