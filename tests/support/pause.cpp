#include "support/pause.h"

#include <unistd.h>

#include <array>
#include <csignal>

#include "os/fs/files.h"

namespace mlbuild::test {

Pause::Pause() : seconds_("300." + std::to_string(std::stoull(random_name(12), nullptr, 16))) {}

std::string Pause::command() const {
  return "{ sleep " + seconds_ + " || true; }";
}

void Pause::wait_until_reached() const {
  constexpr double kSeconds = 240;  // A cluster's first pod may take minutes on a busy machine.
  wait_until("a step to reach its pause", [this] { return reached(); }, kSeconds);
}

void Pause::wait_until_left() const {
  wait_until("a paused step to end", [this] { return !reached(); });
}

void Pause::release() const noexcept {
  if (const std::optional<pid_t> process = sleeper()) {
    kill(*process, SIGKILL);
  }
}

Outcome Pause::finish(Process& process) const {
  wait_until("the build to end", [&] {
    release();
    return !process.running();
  });
  return process.wait();
}

std::optional<pid_t> Pause::sleeper() const {
  const std::string wanted = std::string("sleep") + '\0' + seconds_ + '\0';
  for (const FolderEntry& entry : list_folder("/proc")) {
    if (entry.name.find_first_not_of("0123456789") != std::string::npos) {
      continue;
    }
    // The process may end at any moment, so no failure here is an error.
    const Descriptor file = try_open("/proc/" + entry.name + "/cmdline", O_RDONLY);
    std::array<char, 128> words{};
    const ssize_t size = read(file.get(), words.data(), words.size());
    if (size > 0 && std::string_view(words.data(), size) == wanted) {
      return std::stoi(entry.name);
    }
  }
  return std::nullopt;
}

}  // namespace mlbuild::test
