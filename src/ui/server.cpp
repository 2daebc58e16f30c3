#include "ui/server.h"

#include <fmt/format.h>
#include <poll.h>

#include <csignal>

#include "base/path.h"
#include "execution/machine_queue.h"
#include "os/fs/optional_file.h"
#include "os/libraries/shared_library.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "os/process/program.h"
#include "report/json_text.h"
#include "report/page.h"

namespace mlbuild::ui {
namespace {

constexpr size_t kTokenDigits = 32;

std::string token_file(const Workspace& workspace) {
  return join_path(machine_folder(workspace.variables), "ui-" + Digest::of(workspace.top).hex());
}

/// A site can point its own name at the loopback address. The port is free to differ, as it does through ssh.
bool is_from_own_page(const HttpRequest& request) {
  const std::string& host = request.host;
  const std::string name = host.substr(0, host.find(':', host.starts_with('[') ? host.find(']') : 0));
  return contains(Strings{"localhost", "127.0.0.1", "[::1]"}, name) &&
         (request.origin.empty() || request.origin == "http://" + host);
}

HttpResponse refusal(int status, const std::string& problem, const std::string& hint = {}) {
  return {.status = status, .body = compact_text({{"ok", false}, {"error", problem}, {"hint", hint}})};
}

HttpResponse route(Api& api, const std::string& token, const HttpRequest& request) {
  const std::string start = "/" + token + "/";
  // Digests take the same time to compare, however much of the token is right.
  if (!is_from_own_page(request) || Digest::of(request.path.substr(0, start.size())) != Digest::of(start)) {
    return refusal(403, "use the whole address that `mlbuild ui` printed");
  }
  const std::string name = request.path.substr(start.size());
  if (name.empty()) {
    return {.type = "text/html; charset=utf-8",
            .body = live_page(),
            .headers = {{"Content-Security-Policy", "frame-ancestors 'none'"}}};
  }
  try {
    return api.answer(name, request);
  } catch (const Error& error) {
    return refusal(400, error.what(), error.hint());
  } catch (const std::exception& error) {
    return refusal(500, error.what());
  }
}

}  // namespace

std::string token_for(const Workspace& workspace) {
  const std::string file = token_file(workspace);
  std::string token = read_if_present(file).value_or("");
  if (token.size() != kTokenDigits) {
    token = random_name(kTokenDigits);
    write_file(file, token, S_IRUSR | S_IWUSR);
  }
  return token;
}

bool serve(Api& api, const std::string& token, int port,
           const std::function<void(const std::string&)>& on_ready) {
  static const SharedLibrary library(
      join_path(installation_folder(), "lib/mlbuild/libmlbuild-http.so").c_str());
  signal(SIGPIPE, SIG_IGN);
  const auto run = [&](int bound) {
    on_ready(fmt::format("http://127.0.0.1:{}/{}/", bound, token));
    for (pollfd interrupt{interrupt_descriptor(), POLLIN, 0}; interrupt_count() == 0;) {
      poll(&interrupt, 1, -1);
    }
  };
  const auto answer = [&](const HttpRequest& request) {
    HttpResponse response = route(api, token, request);
    // Nothing but the page may run a script, even if it is opened by itself.
    response.headers.insert(
        {{"Content-Security-Policy", "sandbox; default-src 'none'; style-src 'unsafe-inline'"},
         {"X-Content-Type-Options", "nosniff"},
         {"Referrer-Policy", "same-origin"},
         {"Cache-Control", "no-store"}});
    return response;
  };
  return MLBUILD_IMPORT(library, mlbuild_serve_http)({port, run, answer});
}

void open_in_browser(const std::string& address, const Workspace& workspace) {
  const auto is_set = [&](const std::string& name) { return workspace.variables.find(name).has_value(); };
  if (!find_program("xdg-open") ||
      std::ranges::none_of(Strings{"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}, is_set)) {
    return;
  }
  // Other users can read a command line, so that has only the name of a file which leads on.
  const std::string file = token_file(workspace) + ".html";
  write_file(file, fmt::format(R"(<!doctype html><meta http-equiv="refresh" content="0; url={}">)", address),
             S_IRUSR | S_IWUSR);
  run_program({.words = {"sh", "-c", R"(setsid xdg-open "$0" >/dev/null 2>&1 &)", file}});
}

}  // namespace mlbuild::ui
