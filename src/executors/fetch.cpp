#include "executors/fetch.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"
#include "os/libraries/archive.h"
#include "os/libraries/sha256.h"
#include "os/net/download.h"
#include "os/net/http.h"
#include "os/process/interrupt.h"
#include "store/shared/bucket.h"
#include "worker/outputs/output_storage.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

class Fetcher {
 public:
  Fetcher(const Job& job, JobListener& listener, const Variables& variables, const std::string& folder)
      : listener_(listener),
        variables_(variables),
        action_(job.action),
        urls_(job.credentials.urls.empty() ? job.action.urls : job.credentials.urls),
        download_(join_path(folder, "download")),
        output_(fmt::format("{}/{}/{}", folder, kOutputTree, action_.outputs.at(0).path)) {
    make_folders(std::string(parent_path(output_)));
  }

  /// Returns where the bytes came from.
  std::string run() {
    const std::string mirrors = variables_.find("MLBUILD_MIRRORS").value_or("");
    for (const std::string_view mirror : split(mirrors, ':')) {
      for (const std::string& url : urls_) {
        const std::string path = join_path(mirror, url_file_name(url));
        if (status_of(path).is_file() && take(path, [&] { copy_file(path, download_, 0666); })) {
          return path;
        }
      }
    }
    for (const std::string& url : urls_) {
      if (take(url_for_display(url), [&] { download_with_retries(url); })) {
        return url_for_display(url);
      }
    }
    throw failure("no source gave the file: " + join(problems_, "; "),
                  fmt::format("to work offline, put {} in a folder and name that in MLBUILD_MIRRORS",
                              printable(url_file_name(urls_.at(0)))));
  }

 private:
  /// Says whether the source gave the right bytes.
  bool take(const std::string& source, const std::function<void()>& obtain) {
    remove_tree(download_);
    remove_tree(output_);
    try {
      obtain();
      verify_and_unpack();
      return true;
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Interrupted) {
        throw;
      }
      problems_.push_back(printable(source) + ": " + error.what());
      return false;
    }
  }

  /// The target's secret goes only to the host of its first URL, and never in the clear to another machine.
  std::string token_for(const std::string& url) const {
    const auto host_of = [](const std::string& text) {
      return text.substr(0, text.find('/', text.find("://") + 3));
    };
    const std::string host = host_of(url);
    const bool is_exposed = host.starts_with("http://") && !(host + ":").starts_with("http://127.0.0.1:") &&
                            !(host + ":").starts_with("http://localhost:");
    if (action_.secrets.empty() || is_exposed || contains(host, "@") || host != host_of(urls_.at(0))) {
      return {};
    }
    return std::string(trim(variables_.find(action_.secrets[0]).value_or("")));
  }

  void download_with_retries(const std::string& url) {
    const auto progress = [&](uint64_t done, uint64_t total) {
      throw_if_interrupted();
      if (action_.timeout > 0 && steady_seconds() > started_ + action_.timeout) {
        throw failure("timed out after " + duration_text(action_.timeout));
      }
      listener_.progressed({static_cast<double>(done), static_cast<double>(total), true, {}});
    };
    HttpRequest request = request_for(url);
    request.save_to = download_;
    request.progress = progress;
    if (const std::string token = token_for(url); !token.empty() && request.aws_region.empty()) {
      request.headers.push_back("Authorization: Bearer " + token);
    }
    const HttpResponse result = download(request, [&](const HttpResponse& trouble, double seconds) {
      if (action_.timeout > 0 && steady_seconds() + seconds > started_ + action_.timeout) {
        throw failure(fmt::format("{}; another try would come after the timeout of {}", trouble.error,
                                  duration_text(action_.timeout)));
      }
    });
    if (!result.error.empty()) {
      throw failure(result.error);
    }
  }

  void verify(const std::string& path, std::string_view param) const {
    const Named<Value>* expected = find_named(action_.params, param);
    if (expected == nullptr) {
      return;
    }
    if (!link_status_of(path).is_file()) {
      throw failure("it is an archive of several files, so pin it with sha256 and unpack = true");
    }
    if (const std::string actual = sha256_of_file(path); actual != expected->value.text) {
      throw failure(fmt::format("its {} is {}, not {}", param, actual, expected->value.text));
    }
  }

  void verify_and_unpack() {
    verify(download_, "sha256");
    const bool wanted = find_named(action_.params, "unpack")->value.text == "true";
    if (!wanted || !unpack(download_, output_, "the download")) {
      // A mirror may hold a file unpacked already, which unpacked_sha256 can vouch for.
      if (wanted && find_named(action_.params, "unpacked_sha256") == nullptr) {
        throw failure("it is neither compressed nor an archive, so it cannot be unpacked");
      }
      rename_file(download_, output_);
    }
    verify(output_, "unpacked_sha256");
  }

  JobListener& listener_;
  const Variables& variables_;
  const Action& action_;
  const Strings& urls_;
  std::string download_;
  std::string output_;
  double started_ = steady_seconds();
  Strings problems_;
};

}  // namespace

Outcome FetchExecutor::run(const Job& job, JobListener& listener) {
  Outcome outcome;
  const RemovalGuard folder(store_.scratch_path());
  const double began = steady_seconds();
  listener.started({}, "");
  try {
    outcome.facts.push_back({"fetched_from", Fetcher(job, listener, variables_, folder.path()).run()});
    outcome.times.run = steady_seconds() - began;
    const InterruptDeferral deferral;
    store_outputs(job.action, folder.path(), store_, outcome);
  } catch (const Error& error) {
    outcome.times.run = steady_seconds() - began;
    outcome.fail(error);
  }
  return outcome;
}

}  // namespace mlbuild
