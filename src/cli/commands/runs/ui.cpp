#include <fmt/format.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/params_remover.h"
#include "cli/team_access.h"
#include "os/process/interrupt.h"
#include "ui/server.h"

namespace mlbuild::cli {
namespace {

constexpr int kUsualPort = 8377;
constexpr int kPortsTried = 20;

std::optional<int> parse_port(std::string_view text) {
  const double number =
      text.find_first_not_of("0123456789") == std::string_view::npos ? parse_number(text).value_or(-1) : -1;
  return number >= 0 && number <= UINT16_MAX ? std::optional(static_cast<int>(number)) : std::nullopt;
}

int run_ui(const Arguments& arguments) {
  const std::optional<int> port = arguments.parsed("--port", parse_port, "a number up to 65535");
  const Workspace workspace = Workspace::find();
  catch_interrupts();
  ui::Api api(workspace, params_remover(workspace), std::bind_front(fetch_run_file, std::cref(workspace)));
  const auto announce = [&](const std::string& address) {
    fmt::print("{}\n", arguments.json() ? Json{{"url", address}}.dump() : address);
    fflush(stdout);
    if (!arguments.json()) {
      print_notice("open that address in a browser; Ctrl-C stops the page");
    }
    if (!arguments.has("--no-open")) {
      ui::open_in_browser(address, workspace);
    }
  };
  const std::string token = ui::token_for(workspace);
  for (int tried = 0; tried < (port ? 1 : kPortsTried); ++tried) {
    if (ui::serve(api, token, port.value_or(kUsualPort + tried), announce)) {
      return 0;
    }
  }
  throw failure(fmt::format("cannot listen on port {}", port.value_or(kUsualPort)),
                "choose another with --port; 0 takes any free one");
}

}  // namespace

CommandSpec ui_command() {
  return {
      .name = "ui",
      .summary = "Serve a live page of the pipeline, runs, curves and models",
      .options = {{"--port", "N", "The port (default: the first free one from 8377); 0 for any"},
                  {"--no-open", "", "Only print the address"}},
      .examples = {"mlbuild ui", "mlbuild ui --port 9000 --no-open"},
      .run = run_ui,
      .details =
          "It listens on the loopback address only. From another machine, use ssh -L 8377:127.0.0.1:8377.",
  };
}

}  // namespace mlbuild::cli
