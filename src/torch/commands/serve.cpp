#include <link.h>

#include <cstdlib>
#include <iostream>
#include <thread>

#include "commands/commands.h"
#include "serve/service.h"
#include "step/context.h"

namespace mlbuild::trainer {
namespace {

using nlohmann::json;

/// The folder has the version's files below files/, and version.json.
std::shared_ptr<ServedModel> load_version(const fs::path& folder) {
  const json named = read_json(folder / "version.json");
  const ModelVersion version{named.at("name"), named.at("version"), named.at("run"), named.at("alias")};
  try {
    std::shared_ptr<ServedModel> model =
        ServedModel::load(folder / "files", step_compute(Params(json::object())));
    model->version = version;
    return model;
  } catch (const std::exception& error) {
    throw Error("{}@{} cannot be served: {}", version.name, version.number, error.what());
  }
}

void say(const json& message) {
  std::cout << message.dump(-1, ' ', false, json::error_handler_t::replace) << '\n' << std::flush;
}

/// Each line of standard input names the folder of the next version, and gets a line back.
void follow_versions(Service& service, HttpServer& server) {
  for (std::string line; std::getline(std::cin, line);) {
    try {
      service.use(load_version(json::parse(line).get<std::string>()));
      say(json::object());
    } catch (const std::exception& error) {
      say({{"error", error.what()}});
    }
  }
  server.drain();
}

}  // namespace

void serve(const ServeOptions& options) {
  silence_log();
  // LLVM's OpenMP would keep every core busy for 200 ms after each request.
  ::setenv("KMP_BLOCKTIME", "1", /*overwrite=*/0);
  HttpServer server(options.http);
  const std::string token = variable("MLBUILD_SERVE_TOKEN").value_or("");
  if (token.empty() && !options.needs_no_token && !server.is_on_loopback()) {
    throw Error(
        "others can reach {}, so set a token in MLBUILD_SERVE_TOKEN; or give --no-token to let all of them "
        "in",
        options.http.host);
  }
  Service service(server, token, options.most_samples);
  service.use(load_version(options.version));
  say({{"url", server.url()}});
  if (options.follows_input) {
    std::thread(follow_versions, std::ref(service), std::ref(server)).detach();
  }
  // One thread may be running the network.
  const size_t unanswered = server.run(service, std::max(2, given_cpus()));
  if (unanswered > 0) {
    fmt::print(stderr, "error: the server's time to stop ran out, with {} of its requests unanswered\n",
               unanswered);
  }
  // The thread that follows versions may still be using these.
  std::_Exit(unanswered > 0 ? 1 : 0);
}

void list_libraries(const fs::path& version) {
  silence_log();
  load_version(version);
  json paths = json::array();
  ::dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* found) {
        static_cast<json*>(found)->push_back(library->dlpi_name);
        return 0;
      },
      &paths);
  say(paths);
}

}  // namespace mlbuild::trainer
