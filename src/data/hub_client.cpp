#include "data/hub_client.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/path.h"
#include "base/units.h"
#include "os/fs/files.h"
#include "os/libraries/sha256.h"
#include "os/net/download.h"
#include "os/process/interrupt.h"
#include "workspace/git/git.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

std::string setting(const Variables& variables, std::string_view name, const std::string& otherwise) {
  const std::string value(trim(variables.find(name).value_or("")));
  return value.empty() ? otherwise : value;
}

std::string token_in(const Variables& variables) {
  if (contains(Strings{"1", "on", "yes", "true"},
               lowercase(setting(variables, "HF_HUB_DISABLE_IMPLICIT_TOKEN", "")))) {
    return {};
  }
  const std::string cache = setting(variables, "XDG_CACHE_HOME", setting(variables, "HOME", "") + "/.cache");
  const std::string home = setting(variables, "HF_HOME", cache + "/huggingface");
  std::string token = setting(variables, "HF_TOKEN", setting(variables, "HUGGING_FACE_HUB_TOKEN", ""));
  if (token.empty()) {
    token = trim(try_read_file(setting(variables, "HF_TOKEN_PATH", home + "/token")).value_or(""));
  }
  return replace_all(replace_all(token, "\r", ""), "\n", "");
}

/// The URL that a Link header marks as the next; empty if there is none.
std::string next_page(std::string_view links) {
  const size_t mark = links.find("rel=\"next\"");
  const size_t start = mark == std::string_view::npos ? mark : links.rfind('<', mark);
  if (start == std::string_view::npos) {
    return {};
  }
  return std::string(links.substr(start + 1, links.find('>', start) - start - 1));
}

Error unreadable_answer(const HubAddress& address, std::string_view problem) {
  return failure(fmt::format("{}: the hub's answer cannot be read: {}", address.text(), printable(problem)),
                 "check HF_ENDPOINT, and any proxy");
}

}  // namespace

bool is_commit_id(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool has_hub_hash(const std::string& path, const std::string& hash) {
  return (is_sha256(hash) ? sha256_of_file(path) : git_blob_id(path)) == hash;
}

HubClient::HubClient(const Variables& variables, ScratchFolder& scratch)
    : endpoint_(setting(variables, "HF_ENDPOINT", "https://huggingface.co")),
      token_(token_in(variables)),
      scratch_(scratch) {
  endpoint_.erase(endpoint_.find_last_not_of('/') + 1);
}

HttpResponse HubClient::send(HttpRequest request) const {
  const auto quietly = [](const HttpResponse& /*trouble*/, double /*pause*/) {};
  request.progress = [](uint64_t /*done*/, uint64_t /*total*/) { throw_if_interrupted(); };
  // curl drops this header when a redirect changes the scheme, host or port.
  if (!token_.empty() && request.url.starts_with(endpoint_ + "/")) {
    HttpRequest signed_in = request;
    signed_in.headers.push_back("Authorization: Bearer " + token_);
    // The hub refuses an expired token even for a public repository.
    if (HttpResponse response = download(signed_in, quietly); response.status != 401) {
      return response;
    }
  }
  return download(request, quietly);
}

HttpResponse HubClient::get(const HubAddress& address, const HttpRequest& request) const {
  HttpResponse response = send(request);
  if (response.error.empty()) {
    return response;
  }
  std::string hint;
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    hint =
        token_.empty()
            ? "check the name and revision; a private or gated repository needs HF_TOKEN"
            : "check the name and revision, and that your token has not expired and may read the repository";
  }
  throw failure(fmt::format("{}: cannot get {}: {}", address.text(), printable(url_for_display(request.url)),
                            response.error),
                hint);
}

std::string HubClient::api_url(const HubAddress& address, std::string_view call) const {
  const std::string revision = address.revision.empty() ? "main" : address.revision;
  return fmt::format("{}/api/{}{}/{}/{}", endpoint_,
                     starts_with_hub_kind(address.repository) ? "" : "models/", address.repository, call,
                     replace_all(url_escaped(revision), "/", "%2F"));
}

std::string HubClient::commit_of(const HubAddress& address) const {
  if (is_commit_id(address.revision)) {
    return address.revision;
  }
  const RemovalGuard answer(scratch_);
  get(address, {.url = api_url(address, "revision"), .save_to = answer.path()});
  const Json model = Json::parse(read_file(answer.path()), nullptr, false);
  const Json commit = model.is_object() ? model.value("sha", Json()) : Json();
  if (!commit.is_string() || !is_commit_id(commit.get<std::string>())) {
    throw unreadable_answer(address, "it names no commit");
  }
  return commit.get<std::string>();
}

void HubClient::list(const HubAddress& address, HttpRequest request, std::vector<File>& files,
                     Strings& others) const {
  std::set<std::string> seen;
  const RemovalGuard answer(scratch_);
  request.save_to = answer.path();
  while (!request.url.empty()) {
    if (!seen.insert(request.url).second || !request.url.starts_with("http")) {
      throw unreadable_answer(address, "a page of its listing does not lead to a new one");
    }
    request.url = next_page(get(address, request).link);
    try {
      for (const Json& entry : Json::parse(read_file(answer.path())).get<std::vector<Json>>()) {
        const std::string path = entry.at("path").get<std::string>();
        if (!is_within(path, address.path) || (!address.list.empty() && !address.selects(path))) {
          others.push_back(path);
        } else if (entry.at("type") == "file") {
          const Json large = entry.value("lfs", Json());
          files.push_back({path, (large.is_object() ? large : entry).at("oid").get<std::string>(),
                           entry.value("size", uint64_t{0})});
        }
      }
    } catch (const Json::exception& error) {
      throw unreadable_answer(address, error.what());
    }
  }
}

std::vector<HubClient::File> HubClient::files_of(const HubAddress& address) const {
  std::vector<File> files;
  Strings others;
  const std::string path = url_escaped(address.path);
  // A repository may have millions of files. A mirror may offer only the listing of them all.
  for (const HttpRequest& request :
       {HttpRequest{.url = api_url(address, "paths-info"), .method = "POST", .body = "paths=" + path},
        HttpRequest{.url = api_url(address, "tree") + "/" + path + "?recursive=true"}}) {
    try {
      if (files.empty() && !path.empty()) {
        list(address, request, files, others);
      }
    } catch (const Error&) {
      throw_if_interrupted();
      files.clear();
    }
  }
  if (files.empty()) {
    list(address, {.url = api_url(address, "tree") + "?recursive=true"}, files, others);
  }
  if (files.empty()) {
    throw failure(address.text() + ": the repository has no such file", choice_hint(address.path, others));
  }
  return files;
}

void HubClient::save(const HubAddress& address, const File& file, const std::string& to) const {
  // The hub's servers refuse to send over 50 GB in one answer.
  constexpr uint64_t kLargestRange = 4096 * kMiB;
  HttpRequest request{.url = fmt::format("{}/{}/resolve/{}/{}", endpoint_, address.repository,
                                         address.revision, url_escaped(file.path)),
                      .save_to = to};
  do {
    request.range_end =
        file.size > kLargestRange ? std::min(request.resume_from + kLargestRange, file.size) : 0;
    get(address, request);
    request.resume_from = status_of(to).size;
  } while (request.range_end > 0 && request.resume_from == request.range_end &&
           request.range_end < file.size);
  if (!has_hub_hash(to, file.hash)) {
    throw failure(fmt::format("{}: the bytes of {} do not have the hash that the hub lists, {}",
                              address.text(), printable(file.path), printable(file.hash)));
  }
}

}  // namespace mlbuild
