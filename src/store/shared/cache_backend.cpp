#include "store/shared/cache_backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/clock.h"
#include "base/error.h"
#include "base/path.h"
#include "base/units.h"
#include "os/fs/files.h"
#include "os/net/download.h"
#include "os/process/interrupt.h"
#include "os/process/program.h"
#include "store/shared/bucket.h"
#include "store/shared/cloud_credentials.h"
#include "store/shared/folder_backend.h"
#include "store/shared/transfers.h"

namespace mlbuild {
namespace {

constexpr long kNotFound = 404;

class HttpBackend : public CacheBackend {
 public:
  explicit HttpBackend(std::string url) : url_(std::move(url)) {}

  bool has(const RemoteFile& file) override {
    HttpRequest request = request_about(file.name);
    request.method = "HEAD";
    const HttpResponse response = send_with_retries(request);
    return response.status != kNotFound && (!file.size || !response.length || response.length == file.size);
  }

  bool get(const std::string& name, const std::string& path, const TransferProgress& progress) override {
    HttpRequest request = request_about(name);
    request.save_to = path;
    request.progress = progress;
    return send_with_retries(request).status != kNotFound;
  }

  void put(const std::string& name, const std::string& path, const TransferProgress& progress) override {
    HttpRequest request = with_body(request_about(name), path, 0, status_of(path).size);
    request.progress = progress;
    const double began = steady_seconds();
    try {
      send_with_retries(request);
    } catch (const Error& error) {
      // SeaweedFS makes the writers of one name take turns. If that took too long, another has stored the
      // blob.
      constexpr double kLongWait = 25;
      if (error.kind() != Error::Kind::Failure || steady_seconds() < began + kLongWait ||
          !name.starts_with("cas/") || !has({name, request.body_size})) {
        throw;
      }
    }
  }

 protected:
  const std::string& url() const { return url_; }

  virtual HttpRequest request_about(const std::string& name) const {
    HttpRequest request{.url = url_ + "/" + name};
    if (const std::string token = cache_token(); !token.empty()) {
      request.headers.push_back("Authorization: Bearer " + token);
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

 private:
  std::string url_;
};

/// Google's buckets need nothing more.
class BucketBackend : public HttpBackend {
 public:
  using HttpBackend::HttpBackend;

 protected:
  HttpRequest request_about(const std::string& name) const override { return query_about(name, ""); }

  HttpRequest query_about(const std::string& name, const std::string& query) const {
    return bucket_request(url() + "/" + name, BucketUse::Cache, query);
  }
};

class S3Backend : public BucketBackend {
 public:
  using BucketBackend::BucketBackend;

  void put(const std::string& name, const std::string& path, const TransferProgress& progress) override {
    constexpr uint64_t kSmallestPart = 32 * kMiB;
    constexpr uint64_t kMostParts = 9'000;
    const uint64_t size = status_of(path).size;
    const uint64_t part_size = std::max(kSmallestPart, size / kMostParts);
    if (size <= part_size) {
      HttpBackend::put(name, path, progress);
      return;
    }
    const auto request = [&](const std::string& method, const std::string& query) {
      HttpRequest made = query_about(name, query);
      made.method = method;
      made.headers.emplace_back("Content-Type: application/octet-stream");
      return made;
    };
    const std::string upload =
        "uploadId=" +
        replace_all(url_escaped(xml_text(send_with_retries(request("POST", "uploads=")).body, "UploadId")),
                    "/", "%2F");
    try {
      Strings parts((size + part_size - 1) / part_size);
      std::mutex mutex;
      uint64_t sent = 0;
      transfer_each(parts.size(), [&](size_t i) {
        const uint64_t length = std::min(part_size, size - i * part_size);
        const HttpRequest piece = request("PUT", fmt::format("partNumber={}&{}", i + 1, upload));
        const std::string etag = send_with_retries(with_body(piece, path, i * part_size, length)).etag;
        parts[i] = fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", i + 1, etag);
        if (const std::lock_guard lock(mutex); progress) {
          progress(sent += length, size);
        }
      });
      HttpRequest end = request("POST", upload);
      end.body = "<CompleteMultipartUpload>" + join(parts, "") + "</CompleteMultipartUpload>";
      end.is_slow = true;
      // S3 reports a late failure with status 200.
      if (const std::string code = xml_text(send_with_retries(end).body, "Code"); !code.empty()) {
        throw failure("S3 could not join the parts of an upload: " + printable(code));
      }
    } catch (const Error&) {
      HttpRequest abort = request("DELETE", upload);
      abort.patience_seconds = 2;
      send_request(abort);
      // If the answer was lost, a second try finds no such upload.
      if (interrupt_count() > 0 || !name.starts_with("cas/") || !has({name, size})) {
        throw;
      }
    }
  }

  /// A page of a listing answers for many names at once, unless the bucket is far larger than the list.
  Strings missing(const std::vector<RemoteFile>& files) override {
    constexpr size_t kNamesWorthAPage = 100;
    size_t pages_left = files.size() / kNamesWorthAPage;
    if (pages_left == 0) {
      return CacheBackend::missing(files);
    }
    Strings absent;
    auto next = files.begin();
    const bool is_whole =
        list_bucket(url() + "/cas/", BucketUse::Cache, [&](const std::vector<BucketObject>& page) {
          for (const BucketObject& object : page) {
            const std::string name = "cas/" + object.path;
            for (; next != files.end() && next->name <= name; ++next) {
              if (next->name != name || next->size.value_or(object.size) != object.size) {
                absent.push_back(next->name);
              }
            }
          }
          return --pages_left > 0 && next != files.end();
        });
    if (is_whole) {
      std::ranges::transform(next, files.end(), std::back_inserter(absent), &RemoteFile::name);
    } else {
      std::ranges::move(CacheBackend::missing({next, files.end()}), std::back_inserter(absent));
    }
    return absent;
  }
};

/// At az://ACCOUNT/CONTAINER/PREFIX.
class AzureBackend : public BucketBackend {
 public:
  using BucketBackend::BucketBackend;

  void put(const std::string& name, const std::string& path, const TransferProgress& progress) override {
    constexpr uint64_t kBlock = 256 * kMiB;
    const uint64_t size = status_of(path).size;
    if (size <= kBlock) {
      HttpRequest request = with_body(request_about(name), path, 0, size);
      request.headers.emplace_back("x-ms-blob-type: BlockBlob");
      request.progress = progress;
      send_with_retries(request);
      return;
    }
    std::string list = R"(<?xml version="1.0" encoding="utf-8"?><BlockList>)";
    for (uint64_t offset = 0; offset < size; offset += kBlock) {
      const std::string id = fmt::format("{:08}", offset / kBlock);  // Eight digits are valid base64.
      const uint64_t length = std::min(kBlock, size - offset);
      send_with_retries(with_body(query_about(name, "blockid=" + id + "&comp=block"), path, offset, length));
      list += "<Latest>" + id + "</Latest>";
      if (progress) {
        progress(offset + length, size);
      }
    }
    list += "</BlockList>";
    const Descriptor body = memory_file(list);
    HttpRequest end = with_body(query_about(name, "comp=blocklist"),
                                fmt::format("/proc/self/fd/{}", body.get()), 0, list.size());
    end.is_slow = true;
    send_with_retries(end);
  }
};

}  // namespace

Strings CacheBackend::missing(const std::vector<RemoteFile>& files) {
  Strings absent(files.size());
  transfer_each(files.size(), [&](size_t i) { absent[i] = has(files[i]) ? "" : files[i].name; });
  std::erase(absent, "");
  return absent;
}

std::unique_ptr<CacheBackend> CacheBackend::open(const std::string& url, const std::string& top,
                                                 ScratchFolder& scratch) {
  const std::string trimmed = url.substr(0, url.find_last_not_of('/') + 1);
  if (url.starts_with("http://") || url.starts_with("https://")) {
    return std::make_unique<HttpBackend>(trimmed);
  }
  if (url.starts_with("s3://")) {
    return std::make_unique<S3Backend>(trimmed);
  }
  if (url.starts_with("gs://")) {
    return std::make_unique<BucketBackend>(trimmed);
  }
  if (url.starts_with("az://")) {
    return std::make_unique<AzureBackend>(trimmed);
  }
  if (const std::optional<std::string> folder = FolderBackend::folder_of(url, top)) {
    return std::make_unique<FolderBackend>(*folder, scratch);
  }
  throw usage_error(
      fmt::format("the shared cache {} is neither a folder nor a URL", quote(url_for_display(url))),
      "a URL starts with file:///, http://, https://, s3://, gs:// or az://");
}

}  // namespace mlbuild
