#include "os/http.h"

#include <curl/curl.h>

#include <array>
#include <charconv>
#include <exception>
#include <memory>

#include "base/error.h"
#include "base/path.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/shared_library.h"

#define CURL_CALL(name) MLBUILD_IMPORT(library(), name)

namespace mlbuild {
namespace {

const SharedLibrary& library() {
  static const SharedLibrary loaded = [] {
    const SharedLibrary curl(MLBUILD_LIBCURL);
    MLBUILD_IMPORT(curl, curl_global_init)(CURL_GLOBAL_DEFAULT);
    return curl;
  }();
  return loaded;
}

/// Exceptions must not pass through curl, so callbacks keep them here.
struct Transfer {
  const std::string& path;
  const TransferProgress& progress;
  Descriptor file;
  std::exception_ptr error;

  bool attempt(const std::function<void()>& work) {
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    return !error;
  }
};

size_t on_bytes(char* bytes, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  return transfer.attempt([&] { write_all(transfer.file, {bytes, size}, transfer.path); }) ? size : 0;
}

int on_progress(void* context, curl_off_t total, curl_off_t done, curl_off_t /*up*/, curl_off_t /*sent*/) {
  auto& transfer = *static_cast<Transfer*>(context);
  return transfer.attempt([&] { transfer.progress(done, total); }) ? 0 : 1;
}

bool is_transient(CURLcode code, long status) {
  if (code == CURLE_HTTP_RETURNED_ERROR) {
    return status >= 500 || status == 408 || status == 429;
  }
  return code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT || code == CURLE_PARTIAL_FILE ||
         code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR || code == CURLE_GOT_NOTHING ||
         code == CURLE_SSL_CONNECT_ERROR || code == CURLE_HTTP2_STREAM;
}

}  // namespace

TransferResult download(const std::string& url, const std::string& path, const TransferProgress& progress) {
  Transfer transfer{path, progress, open_file(path, O_WRONLY | O_CREAT | O_TRUNC), {}};
  std::array<char, CURL_ERROR_SIZE> message{};
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(CURL_CALL(curl_easy_init)(),
                                                      CURL_CALL(curl_easy_cleanup));
  const auto set = [&](CURLoption option, auto value) {
    CURL_CALL(curl_easy_setopt)(handle.get(), option, value);
  };

  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "https,http,file");
  set(CURLOPT_REDIR_PROTOCOLS_STR, "https,http");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 20L);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_USERAGENT, "mlbuild");
  set(CURLOPT_CONNECTTIMEOUT, 30L);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, 120L);
  set(CURLOPT_ERRORBUFFER, message.data());
  set(CURLOPT_WRITEFUNCTION, on_bytes);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, on_progress);
  set(CURLOPT_XFERINFODATA, &transfer);
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const std::optional<std::string> bundle = environment_variable(variable)) {
      set(CURLOPT_CAINFO, bundle->c_str());
    }
  }

  const CURLcode code = CURL_CALL(curl_easy_perform)(handle.get());
  if (transfer.error) {
    std::rethrow_exception(transfer.error);
  }
  if (code == CURLE_OK) {
    return {};
  }
  long status = 0;
  CURL_CALL(curl_easy_getinfo)(handle.get(), CURLINFO_RESPONSE_CODE, &status);
  return {message[0] != 0 ? message.data() : CURL_CALL(curl_easy_strerror)(code), is_transient(code, status)};
}

std::string url_file_name(const std::string& url) {
  const std::string_view name = file_name(std::string_view(url).substr(0, url.find_first_of("?#")));
  std::string decoded;
  for (size_t at = 0; at < name.size(); ++at) {
    unsigned byte = 0;
    const char* digits = name.begin() + at + 1;
    const bool escape = name[at] == '%' && at + 2 < name.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    if (escape && byte != '/' && byte != 0) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += name[at];
    }
  }
  return decoded;
}

std::string url_for_display(const std::string& url) {
  std::string shown = url.substr(0, url.find('?'));
  const size_t host = shown.find("://") + 3;
  const size_t at = shown.rfind('@', shown.find('/', host));
  if (at != std::string::npos && at >= host) {
    shown.erase(host, at + 1 - host);
  }
  return shown;
}

}  // namespace mlbuild
