#include "executors/ssh_link.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/encoding.h"
#include "executors/cluster.h"
#include "os/interrupt.h"

namespace mlbuild {
namespace {

bool send_all(const Descriptor& stream, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(stream.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) {
      return false;
    }
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

/// A first Ctrl-C must still be able to cancel jobs, so only a second one ends the wait.
bool await(const Descriptor& stream) {
  pollfd watched{stream.get(), POLLIN, 0};
  while (poll(&watched, 1, 200) <= 0) {
    if (interrupt_count() > 1) {
      return false;
    }
  }
  return true;
}

/// A path for the remote shell, where `~/` is the remote home.
std::string remote_path(const std::string& path) {
  return path.starts_with("~/") ? "\"$HOME\"/" + shell_word(path.substr(2)) : shell_word(path);
}

}  // namespace

Completion SshLink::hang_up() {
  stream_.close();
  Completion completion{255, "", "the connection does not answer"};
  try {
    completion = ssh_->wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // It is killed instead.
  }
  ssh_.reset();
  return completion;
}

void SshLink::connect() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw system_failure("create", "a socket");
  }
  stream_ = Descriptor(ends[0]);
  Descriptor theirs(ends[1]);
  const std::string script =
      fmt::format("{{ {}\n}} >&2 </dev/null; exec {} {} serve {}", setup_script(settings_),
                  remote_path(settings_.program), kRemoteCommand,
                  remote_path(settings_.folder.empty() ? "~/.cache/mlbuild/far" : settings_.folder));
  Strings words = settings_.ssh;
  words.insert(words.end(), {"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "-o",
                             "ServerAliveInterval=10", host_, "bash -c " + shell_word(script)});
  ssh_.emplace(Invocation{.words = words, .timeout = 2, .interruptible = false}, theirs.get());
  theirs.close();

  // A login script may print something first.
  std::string line;
  for (char letter = 0; await(stream_) && read(stream_.get(), &letter, 1) == 1;) {
    line += letter;
    if (line == remote_greeting()) {
      return;
    }
    if (letter == '\n' && line.starts_with("mlbuild ") && contains(line, ", protocol ")) {
      hang_up();
      throw failure(
          fmt::format("{} has {}, and this is {}", host_, printable(trim(line)), trim(remote_greeting())),
          "install the same version there, or give its path as the executor's `mlbuild`");
    }
    line.resize(letter == '\n' ? 0 : line.size());
  }
  const Completion completion = hang_up();
  constexpr int kSshFailed = 255;
  if (completion.status == kSshFailed) {
    throw LinkLost(fmt::format("cannot reach {}: {}", host_, completion.last_words(3)),
                   fmt::format("`ssh {}` must work without asking anything", host_));
  }
  if (completion.status == kSetupFailed) {
    throw failure(fmt::format("on {}: {}", host_, completion.last_words(3)));
  }
  throw failure(
      fmt::format("{} cannot run {}: {}", host_, printable(settings_.program), completion.last_words(3)),
      "install the same version of mlbuild there, and give its path as the executor's `mlbuild`");
}

std::string SshLink::ask(const RemoteRequest& request) {
  const std::lock_guard lock(mutex_);
  if (!ssh_) {
    connect();
  }
  const bool answered = send_all(stream_, framed(encode(request))) && await(stream_);
  std::optional<RemoteAnswer> answer =
      decode<RemoteAnswer>(answered ? read_framed(stream_.get()).value_or("") : "");
  if (!answer) {
    throw LinkLost(fmt::format("the connection to {} was lost: {}", host_, hang_up().last_words(3)));
  }
  if (!answer->error.empty()) {
    throw failure(fmt::format("on {}: {}", host_, answer->error));
  }
  return std::move(answer->bytes);
}

}  // namespace mlbuild
