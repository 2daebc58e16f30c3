#include "os/net/http.h"

#include <curl/curl.h>

#include <fmt/format.h>
#include <unistd.h>
#include <array>
#include <charconv>
#include <exception>
#include <memory>

#include "base/clock.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "os/libraries/shared_library.h"
#include "os/process/interrupt.h"
#include "os/process/variables.h"
#include "os/process/wait_notice.h"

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
  const HttpRequest& request;
  HttpResponse response;
  Descriptor answer_file;
  Descriptor body_file;
  uint64_t sent = 0;
  std::exception_ptr error;
  bool is_content = true;  ///< Whether the body is neither a redirect's nor a refusal's.
  bool is_rest = false;    ///< Whether the answer starts at `resume_from`.
  uint64_t kept = 0;       ///< The bytes that the file had from earlier requests.
  uint64_t moved = 0;      ///< In both directions.
  double moved_at = steady_seconds();
  int earlier_interrupts = interrupt_count();  ///< A request may be part of the clean-up after those.

  void notice_silence(uint64_t moved_now) {
    constexpr double kSlowAnswerSeconds = 3;
    if (std::exchange(moved, moved_now) != moved_now) {
      moved_at = steady_seconds();
    } else if (steady_seconds() > moved_at + kSlowAnswerSeconds) {
      if (interrupt_count() > earlier_interrupts) {
        throw_if_interrupted();
      }
      const std::string url = url_for_display(request.url);
      announce_wait("an answer from " + printable(url.substr(0, url.find('/', url.find("://") + 3))));
    }
  }

  void save(std::string_view bytes) {
    if (kept > 0 && !is_rest) {
      answer_file = open_file(request.save_to, O_WRONLY | O_TRUNC);
      kept = 0;
    }
    write_all(answer_file, bytes, request.save_to);
  }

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
  constexpr size_t kLargestBody = 8 << 20;
  auto& transfer = *static_cast<Transfer*>(context);
  if (!transfer.answer_file || !transfer.is_content) {
    transfer.response.body.append(bytes, transfer.response.body.size() < kLargestBody ? size : 0);
    return size;
  }
  return transfer.attempt([&] { transfer.save({bytes, size}); }) ? size : 0;
}

size_t on_header(char* bytes, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  const std::string_view line(bytes, size);
  const std::string name = lowercase(line.substr(0, line.find(':')));
  const std::string_view value = trim(line.substr(std::min(name.size() + 1, size)));
  if (line.starts_with("HTTP/")) {
    transfer.is_content = line.substr(line.find(' ') + 1).starts_with('2');
    transfer.response.body.clear();
  } else if (name == "x-amz-bucket-region") {
    transfer.response.bucket_region = value;
  } else if (name == "x-ms-error-code") {
    transfer.response.code = value;
  } else if (name == "etag") {
    transfer.response.etag = value;
  } else if (name == "link") {
    transfer.response.link += value;
  } else if (name == "content-range") {
    transfer.is_rest = value.starts_with(fmt::format("bytes {}-", transfer.request.resume_from));
  }
  return size;
}

size_t on_room(char* bytes, size_t /*one*/, size_t room, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  const ssize_t size = pread(transfer.body_file.get(), bytes,
                             std::min<uint64_t>(room, transfer.request.body_size - transfer.sent),
                             static_cast<off_t>(transfer.request.body_offset + transfer.sent));
  transfer.sent += std::max<ssize_t>(size, 0);
  return size < 0 ? CURL_READFUNC_ABORT : size;
}

int on_seek(void* context, curl_off_t offset, int /*origin*/) {
  static_cast<Transfer*>(context)->sent = offset;
  return CURL_SEEKFUNC_OK;
}

int on_progress(void* context, curl_off_t total, curl_off_t done, curl_off_t /*up*/, curl_off_t /*sent*/) {
  auto& transfer = *static_cast<Transfer*>(context);
  const auto tell = [&] {
    const TransferProgress& progress = transfer.request.progress;
    transfer.notice_silence(transfer.sent + done);
    if (transfer.body_file) {
      throw_if_interrupted();
    }
    if (progress && transfer.body_file) {
      progress(transfer.sent, transfer.request.body_size);
    } else if (progress) {
      progress(transfer.kept + done, total > 0 ? transfer.kept + total : 0);
    }
  };
  return transfer.attempt(tell) ? 0 : 1;
}

void note_refusal(HttpResponse& response) {
  constexpr size_t kLongestCode = 64;
  response.code = printable(
      (response.code.empty() ? xml_text(response.body, "Code") : response.code).substr(0, kLongestCode));
  response.error = fmt::format("the server answered {}{}", response.status,
                               response.code.empty() ? "" : " (" + response.code + ")");
  response.transient = response.status >= 500 || response.status == 408 || response.status == 429 ||
                       response.code == "RequestTimeout";
}

bool is_transient(CURLcode code) {
  return code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT || code == CURLE_PARTIAL_FILE ||
         code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR || code == CURLE_GOT_NOTHING ||
         code == CURLE_SSL_CONNECT_ERROR || code == CURLE_HTTP2_STREAM || code == CURLE_HTTP2;
}

/// What is wrong with an answer that curl was content with.
std::string redirect_trouble(CURL* handle, const HttpRequest& request, long status) {
  const char* method = nullptr;
  CURL_CALL(curl_easy_getinfo)(handle, CURLINFO_EFFECTIVE_METHOD, &method);
  if (status / 100 == 3) {
    return fmt::format("the server answered {}, and named no other place", status);
  }
  if (request.method == "PUT" && status != 0 && method != nullptr && request.method != method) {
    return "the server redirected the upload to a page, and stored nothing";
  }
  return {};
}

HttpResponse send_once(const HttpRequest& request) {
  Transfer transfer{request};
  transfer.kept = request.resume_from;
  if (!request.save_to.empty()) {
    transfer.answer_file =
        open_file(request.save_to, O_WRONLY | O_CREAT | (request.resume_from > 0 ? O_APPEND : O_TRUNC));
  }
  std::array<char, CURL_ERROR_SIZE> message{};
  // A handle keeps its connections for the thread's next request.
  thread_local const std::unique_ptr<CURL, void (*)(CURL*)> handle(CURL_CALL(curl_easy_init)(),
                                                                   CURL_CALL(curl_easy_cleanup));
  const std::unique_ptr<CURL, void (*)(CURL*)> options(handle.get(), CURL_CALL(curl_easy_reset));
  const auto set = [&](CURLoption option, auto value) {
    CURL_CALL(curl_easy_setopt)(handle.get(), option, value);
  };
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, CURL_CALL(curl_slist_free_all));
  for (const std::string& header : request.headers) {
    headers.reset(CURL_CALL(curl_slist_append)(headers.release(), header.c_str()));
  }
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_URL, request.url.c_str());
  if (request.resume_from > 0 || request.range_end > 0) {
    const std::string last = request.range_end > 0 ? std::to_string(request.range_end - 1) : "";
    set(CURLOPT_RANGE, fmt::format("{}-{}", request.resume_from, last).c_str());
  }
  if (!request.body_file.empty()) {
    transfer.body_file = open_file(request.body_file, O_RDONLY);
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(request.body_size));
    set(CURLOPT_READFUNCTION, on_room);
    set(CURLOPT_READDATA, &transfer);
    set(CURLOPT_SEEKFUNCTION, on_seek);
    set(CURLOPT_SEEKDATA, &transfer);
  } else if (request.method == "POST") {
    set(CURLOPT_POSTFIELDSIZE, static_cast<long>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.c_str());
  } else if (request.method == "HEAD") {
    set(CURLOPT_NOBODY, 1L);
  } else if (request.method != "GET") {
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  }
  if (request.credentials.empty()) {
    set(CURLOPT_NETRC, static_cast<long>(CURL_NETRC_OPTIONAL));
  } else {
    set(CURLOPT_USERPWD, request.credentials.c_str());
  }
  if (!request.aws_region.empty()) {
    set(CURLOPT_AWS_SIGV4, ("aws:amz:" + request.aws_region + ":s3").c_str());
  }
  set(CURLOPT_HEADERFUNCTION, on_header);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_PROTOCOLS_STR, "https,http,file");
  set(CURLOPT_REDIR_PROTOCOLS_STR, "https,http");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  // curl would take a session token along to any host.
  set(CURLOPT_MAXREDIRS, request.aws_region.empty() ? 20L : 0L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_USERAGENT, "mlbuild");
  set(CURLOPT_CONNECTTIMEOUT, request.patience_seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1000L);
  constexpr long kLongestWorkSeconds = 1800;
  set(CURLOPT_LOW_SPEED_TIME, request.is_slow ? kLongestWorkSeconds : request.patience_seconds);
  set(CURLOPT_ERRORBUFFER, message.data());
  set(CURLOPT_WRITEFUNCTION, on_bytes);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, on_progress);
  set(CURLOPT_XFERINFODATA, &transfer);
  if (const std::string bundle = request.certificates.empty() ? certificate_bundle() : request.certificates;
      !bundle.empty()) {
    set(CURLOPT_CAINFO, bundle.c_str());
    set(CURLOPT_PROXY_CAINFO, bundle.c_str());
  }

  const CURLcode code = CURL_CALL(curl_easy_perform)(handle.get());
  if (transfer.error) {
    std::rethrow_exception(transfer.error);
  }
  HttpResponse& response = transfer.response;
  CURL_CALL(curl_easy_getinfo)(handle.get(), CURLINFO_RESPONSE_CODE, &response.status);
  curl_off_t length = -1;
  CURL_CALL(curl_easy_getinfo)(handle.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
  response.length = length < 0 ? std::nullopt : std::optional<uint64_t>(length);
  if (response.status >= 400) {
    curl_off_t wait = 0;
    CURL_CALL(curl_easy_getinfo)(handle.get(), CURLINFO_RETRY_AFTER, &wait);
    response.retry_after = wait;
    note_refusal(response);
  } else if (code != CURLE_OK) {
    response.error = message[0] != 0 ? message.data() : CURL_CALL(curl_easy_strerror)(code);
    response.transient = is_transient(code);
    response.timed_out = code == CURLE_OPERATION_TIMEDOUT;
  } else {
    response.error = redirect_trouble(handle.get(), request, response.status);
  }
  return std::move(response);
}

}  // namespace

HttpResponse send_request(const HttpRequest& request) {
  HttpResponse response = send_once(request);
  if (response.error.empty() || response.bucket_region.empty() || !request.follow_region) {
    return response;
  }
  HttpRequest moved = request;
  return request.follow_region(moved, response.bucket_region) ? send_once(moved) : response;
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

std::string url_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool is_plain =
        std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains("-._~/", {&letter, 1});
    escaped += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return escaped;
}

std::string url_unescaped(std::string_view text, std::string_view kept) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    unsigned byte = 0;
    const char* digits = text.begin() + at + 1;
    const bool escape = text[at] == '%' && at + 2 < text.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    if (escape && kept.find(static_cast<char>(byte)) == std::string_view::npos) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

std::string url_file_name(const std::string& url) {
  constexpr std::string_view kInNoName("/\0", 2);
  return url_unescaped(file_name(std::string_view(url).substr(0, url.find_first_of("?#"))), kInNoName);
}

std::string url_for_display(const std::string& url) {
  const size_t host = contains(url, "://") ? url.find("://") + 3 : 0;
  const size_t end = std::min(url.find_first_of("/?#", host), url.size());
  const std::string authority = url.substr(host, end - host);
  // What follows a colon is a port, or else the start of a password with a character that was not escaped.
  const size_t colon = authority.rfind(':');
  const bool is_cut_short = colon != std::string::npos && !authority.ends_with(']') &&
                            (authority.ends_with(':') ||
                             authority.find_first_not_of("0123456789", colon + 1) != std::string::npos) &&
                            !contains(authority.substr(colon), "@");
  const size_t at = url.rfind('@', is_cut_short ? url.size() : end);
  const std::string shown =
      at != std::string::npos && at >= host ? url.substr(0, host) + url.substr(at + 1) : url;
  return shown.substr(0, shown.find('?'));
}

}  // namespace mlbuild
