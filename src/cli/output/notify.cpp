#include "cli/output/notify.h"

#include <fmt/format.h>

#include "cli/output/build_json.h"
#include "os/net/http.h"
#include "os/process/program.h"

namespace mlbuild::cli {
namespace {

constexpr long kPatienceSeconds = 30;

void post(const std::string& webhook, const std::string& body) {
  const std::string url =
      webhook.starts_with('$') ? environment_variable(webhook.substr(1)).value_or("") : webhook;
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    throw failure("the webhook is not an http or https URL");
  }
  // The path of a webhook is its password, so it is not shown.
  const HttpResponse response = send_request({.url = url,
                                              .method = "POST",
                                              .headers = {"Content-Type: application/json"},
                                              .body = body,
                                              .patience_seconds = kPatienceSeconds});
  if (!response.error.empty()) {
    throw failure("the webhook failed: " + response.error);
  }
}

}  // namespace

void notify(const Workspace& workspace, const BuildSummary& summary, const std::string& line, double seconds,
            BuildDisplay& display) {
  const NotifySettings& settings = workspace.notify;
  if ((settings.command.empty() && settings.webhook.empty()) || !summary.number ||
      seconds < settings.after_seconds || (settings.only_failures && summary.ok())) {
    return;
  }
  const std::string text =
      fmt::format("mlbuild build {} {}: {}", *summary.number, name_of(summary.counts.status), line);
  Json document = build_json(summary);
  document.update({{"status", name_of(summary.counts.status)}, {"text", text}, {"seconds", seconds}});
  const std::string body = document.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  const auto attempt = [&](const std::string& setting, const std::function<void()>& work) {
    try {
      if (!setting.empty()) {
        work();
      }
    } catch (const Error& error) {
      display.notice(error.what());
    }
  };
  attempt(settings.command, [&] {
    const Strings variables{fmt::format("MLBUILD_BUILD={}", *summary.number),
                            "MLBUILD_STATUS=" + std::string(name_of(summary.counts.status)),
                            "MLBUILD_SUMMARY=" + text};
    output_of({{"bash", "-c", "cd \"$0\"\n" + settings.command, workspace.top},
               variables,
               body,
               kPatienceSeconds,
               false},
              "the notify command");
  });
  attempt(settings.webhook, [&] { post(settings.webhook, body); });
}

}  // namespace mlbuild::cli
