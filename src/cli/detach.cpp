#include "cli/detach.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/encoding.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "os/fs/files.h"

namespace mlbuild::cli {

std::string build_log_path(const Workspace& workspace, int64_t build) {
  return fmt::format("{}/build-{}", workspace.log_folder(), build);
}

std::optional<int> Detachment::split(bool as_json) {
  auto [reader, writer] = make_pipe();
  const pid_t child = fork();
  if (child < 0) {
    throw system_failure("create", "a process");
  }
  if (child == 0) {
    setsid();
    to_caller_ = std::move(writer);
    return std::nullopt;
  }
  writer.close();
  const std::optional<int64_t> build = decode<int64_t>(read_all(reader, "the build's number"));
  if (!build) {
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
  }
  if (as_json) {
    print_json({{"ok", true}, {"build", *build}, {"detached", true}, {"targets", Json::object()}});
  } else {
    fmt::print("{}\n", *build);
    print_notice(
        fmt::format("it goes on in the background: mlbuild logs -f --build {0}, mlbuild cancel {0}", *build));
  }
  return 0;
}

void Detachment::leave(const Workspace& workspace, int64_t build) {
  make_folders(workspace.log_folder());
  const Descriptor log = open_file(build_log_path(workspace, build), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
  const Descriptor null = open_file("/dev/null", O_RDWR);
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
  write_all(to_caller_, encode(build), "the caller");
  to_caller_.close();
}

}  // namespace mlbuild::cli
