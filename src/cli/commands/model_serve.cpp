#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "base/clock.h"
#include "base/parallel.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/registry_access.h"
#include "os/process/interrupt.h"
#include "registry/serving.h"

namespace mlbuild::cli {
namespace {

/// Runs the trainer's server, and gives it each version that an alias comes to name.
class ServerProcess {
 public:
  ServerProcess(const Workspace& workspace, const Arguments& arguments)
      : workspace_(workspace), reference_(arguments.operands[0]) {
    const Trainer trainer = Trainer::find();
    const RemovalGuard folder(new_folder());
    served_ = lay_out(folder.path());
    Strings words{"serve", folder.path(), "--follow"};
    for (const char* option : {"--host", "--port", "--max-body", "--max-batch", "--max-connections"}) {
      if (const std::optional<std::string> value = arguments.value(option)) {
        words.insert(words.end(), {option, *value});
      }
    }
    words.insert(words.end(), arguments.has("--no-token") ? 1 : 0, "--no-token");
    const int threads = arguments.count("--threads").value_or(static_cast<int>(processor_count()));
    Invocation invocation = trainer_invocation(trainer, words, threads, arguments.has("--gpu"));
    invocation.has_stream = true;
    invocation.interruptible = false;
    program_.emplace(std::move(invocation));
    url_ = read_line().at("url");
  }

  const std::string& url() const { return url_; }
  std::string served() const { return served_.reference(); }

  /// Returns once an interrupt has come, and the server has drained.
  void follow() {
    constexpr int kMillisecondsBetweenLooks = 250;
    std::array<pollfd, 2> events{
        {{interrupt_descriptor(), POLLIN, 0}, {program_->stream().get(), POLLIN, 0}}};
    while (interrupt_count() == 0 && poll(events.data(), events.size(), kMillisecondsBetweenLooks) <= 0) {
      swap_if_moved();
    }
    shutdown(program_->stream().get(), SHUT_WR);
    if (const Completion end = program_->wait(); end.status != 0) {
      throw trainer_failure(end);
    }
  }

 private:
  std::string new_folder() const {
    return join_path(workspace_.run_copies_folder(), "serving-" + random_name());
  }

  /// The store is open only meanwhile, as gc spares all that is newer than its oldest user.
  Registry::Found lay_out(const std::string& folder) const {
    RegistryAccess access(workspace_);
    Registry::Found found = access.registry.find(reference_);
    const size_t at = reference_.find('@');
    lay_out_for_serving(access.registry, found,
                        at == std::string::npos ? "latest" : reference_.substr(at + 1), access.store, folder);
    return found;
  }

  /// A custom network may print lines of its own.
  Json read_line() {
    std::string line;
    for (char letter = 0;;) {
      const ssize_t count = read(program_->stream().get(), &letter, 1);
      if (count == 0 || (count < 0 && errno != EINTR)) {
        throw trainer_failure(program_->wait());
      }
      line.append(std::max<ssize_t>(count, 0), letter);
      if (!line.ends_with('\n')) {
        continue;
      }
      if (Json message = Json::parse(std::exchange(line, {}), nullptr, false); message.is_object()) {
        return message;
      }
    }
  }

  void swap_if_moved() {
    constexpr double kSecondsBetweenTries = 10;
    const FileStatus status = status_of(workspace_.registry_file());
    if (status == registry_status_ && steady_seconds() < next_try_) {
      return;
    }
    registry_status_ = status;
    next_try_ = steady_seconds() + kSecondsBetweenTries;
    try {
      const std::string record = RegistryAccess(workspace_).registry.find(reference_).version.record_sha256;
      if (record == served_.version.record_sha256 || record == refused_) {
        return;
      }
      const RemovalGuard folder(new_folder());
      const Registry::Found next = lay_out(folder.path());
      write_all(program_->stream(), Json(folder.path()).dump() + "\n", "the server");
      if (const Json answer = read_line(); answer.contains("error")) {
        refused_ = record;
        throw failure(printable(answer.at("error").get<std::string>()));
      }
      served_ = next;
      last_trouble_.clear();
      print_notice("now serving " + served());
    } catch (const Error& error) {
      if (interrupt_count() == 0 && std::exchange(last_trouble_, error.what()) != error.what()) {
        print_notice(fmt::format("warning: still serving {}: {}", served(), error.what()));
      }
    }
  }

  const Workspace& workspace_;
  const std::string reference_;
  Registry::Found served_;
  std::optional<Program> program_;
  std::string url_;
  FileStatus registry_status_;
  double next_try_ = 0;
  std::string refused_;  ///< The record of a version that the server could not load.
  std::string last_trouble_;
};

int serve_model(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  catch_interrupts();
  signal(SIGPIPE, SIG_IGN);
  ServerProcess server(workspace, arguments);
  fmt::print("{}\n", arguments.json() ? Json{{"url", server.url()}}.dump()
                                      : fmt::format("serving {} at {}", server.served(), server.url()));
  fflush(stdout);
  server.follow();
  return 0;
}

}  // namespace

CommandSpec model_serve_command() {
  return {.name = "serve",
          .summary = "Answer requests for predictions over HTTP",
          .operands = "NAME@VERSION",
          .options = {{"--port", "N", "By default 8000; 0 takes any free one"},
                      {"--host", "ADDRESS", "By default 127.0.0.1; others need MLBUILD_SERVE_TOKEN"},
                      {"--no-token", "", "Let in all who can reach that address"},
                      {"--threads", "N", "For the network; by default, all CPUs"},
                      {"--gpu", "", "Run the network on the first GPU"},
                      {"--max-body", "SIZE", "The largest request; by default 16M"},
                      {"--max-batch", "N", "The most samples at once; by default 1024"},
                      {"--max-connections", "N", "The most that are open; by default 256"}},
          .examples = {"mlbuild model serve fashion@production --port 8080"},
          .run = serve_model,
          .details =
              "It speaks the Open Inference Protocol and MLflow's /invocations. It follows an alias when "
              "that moves."};
}

}  // namespace mlbuild::cli
