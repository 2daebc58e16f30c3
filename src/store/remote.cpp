#include "store/remote.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/units.h"
#include "os/files.h"
#include "os/interrupt.h"
#include "os/machine.h"
#include "store/bucket.h"
#include "store/folder_remote.h"

namespace mlbuild {
namespace {

constexpr long kNotFound = 404;
constexpr long kPatienceSeconds = 10;

class HttpRemote : public Remote {
 public:
  explicit HttpRemote(std::string url) : url_(std::move(url)) {}

  bool has(const std::string& name) override {
    HttpRequest request = request_about(name);
    request.method = "HEAD";
    return send(request).status != kNotFound;
  }

  bool get(const std::string& name, const std::string& path, const TransferProgress& progress) override {
    HttpRequest request = request_about(name);
    request.save_to = path;
    request.progress = progress;
    return send(request).status != kNotFound;
  }

  void put(const std::string& name, const std::string& path) override {
    send(with_body(request_about(name), path, 0, status_of(path).size));
  }

 protected:
  const std::string& url() const { return url_; }

  virtual HttpRequest request_about(const std::string& name) const {
    HttpRequest request{.url = url_ + "/" + name};
    if (const std::string token = environment_variable("MLBUILD_REMOTE_CACHE_TOKEN").value_or("");
        !token.empty()) {
      request.headers.push_back("Authorization: Bearer " + std::string(trim(token)));
    }
    if (name.starts_with("ac/")) {
      request.headers.insert(request.headers.end(),
                             {"Content-Type: application/json", "Accept: application/json"});
    }
    return request;
  }

  static HttpRequest with_body(HttpRequest request, const std::string& path, uint64_t offset, uint64_t size) {
    request.method = "PUT";
    request.body_file = path;
    request.body_offset = offset;
    request.body_size = size;
    return request;
  }

  /// A server that was silent once is not waited for again.
  static HttpResponse send(HttpRequest request) {
    constexpr int kTries = 3;
    const bool reads = request.method == "GET" || request.method == "HEAD";
    // A server may be silent for a while as it stores a body.
    request.patience_seconds =
        reads ? kPatienceSeconds : 3 * kPatienceSeconds + static_cast<long>(request.body_size / (16 * kMiB));
    for (int attempt = 1;; ++attempt) {
      HttpResponse response = send_request(request);
      if (response.error.empty() || (reads && response.status == kNotFound)) {
        return response;
      }
      if (!response.transient || response.timed_out || attempt == kTries) {
        const bool may_be_a_miss = reads && response.status == 403 && !request.aws_region.empty();
        throw failure(response.error +
                      (may_be_a_miss ? "; the keys need s3:GetObject and s3:ListBucket" : ""));
      }
      interruptible_sleep(0.2 * attempt);
    }
  }

 private:
  std::string url_;
};

class S3Remote : public HttpRemote {
 public:
  using HttpRemote::HttpRemote;

  void put(const std::string& name, const std::string& path) override {
    constexpr uint64_t kSmallestPart = 32 * kMiB;
    constexpr uint64_t kMostParts = 9'000;
    const uint64_t size = status_of(path).size;
    const uint64_t part_size = std::max(kSmallestPart, size / kMostParts);
    if (size <= part_size) {
      HttpRemote::put(name, path);
      return;
    }
    const auto request = [&](const std::string& method, const std::string& query) {
      HttpRequest made = s3_request(url() + "/" + name, query);
      made.method = method;
      made.headers.emplace_back("Content-Type: application/octet-stream");
      return made;
    };
    const std::string upload =
        "uploadId=" +
        replace_all(url_escaped(element(send(request("POST", "uploads=")).body, "UploadId")), "/", "%2F");
    try {
      HttpRequest end = request("POST", upload);
      for (uint64_t offset = 0, part = 1; offset < size; offset += part_size, ++part) {
        const HttpRequest piece = request("PUT", fmt::format("partNumber={}&{}", part, upload));
        const std::string etag =
            send(with_body(piece, path, offset, std::min(part_size, size - offset))).etag;
        end.body += fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", part, etag);
      }
      end.body = "<CompleteMultipartUpload>" + end.body + "</CompleteMultipartUpload>";
      // S3 reports a late failure with status 200.
      if (const std::string code = element(send(end).body, "Code"); !code.empty()) {
        throw failure("S3 could not join the parts of an upload: " + printable(code));
      }
    } catch (const Error&) {
      HttpRequest abort = request("DELETE", upload);
      abort.patience_seconds = 2;
      send_request(abort);
      throw;
    }
  }

 private:
  HttpRequest request_about(const std::string& name) const override { return s3_request(url() + "/" + name); }

  static std::string element(const std::string& xml, const std::string& name) {
    const size_t tag = xml.find("<" + name + ">");
    const size_t start = tag + name.size() + 2;
    return tag == std::string::npos ? "" : xml.substr(start, xml.find('<', start) - start);
  }
};

}  // namespace

std::unique_ptr<Remote> Remote::open(const std::string& url, const std::string& top) {
  const std::string trimmed = url.substr(0, url.find_last_not_of('/') + 1);
  if (url.starts_with("http://") || url.starts_with("https://")) {
    return std::make_unique<HttpRemote>(trimmed);
  }
  if (url.starts_with("s3://")) {
    return std::make_unique<S3Remote>(trimmed);
  }
  if (const std::optional<std::string> folder = FolderRemote::folder_of(url, top)) {
    return std::make_unique<FolderRemote>(*folder);
  }
  throw usage_error(
      fmt::format("the shared cache {} is neither a folder nor a URL", quote(url_for_display(url))),
      "a URL starts with file:///, http://, https:// or s3://");
}

}  // namespace mlbuild
