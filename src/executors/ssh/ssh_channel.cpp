#include "executors/ssh/ssh_channel.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/encoding.h"
#include "executors/remote/program_copy.h"
#include "os/net/sockets.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

/// A first Ctrl-C must still be able to cancel jobs, so only a second one ends the wait.
bool await(const Descriptor& stream) {
  while (!is_readable(stream, 0.2)) {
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

Completion SshChannel::hang_up() {
  ssh_->stream().close();
  Completion completion{255, "", "the connection does not answer"};
  try {
    completion = ssh_->wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // It is killed instead.
  }
  ssh_.reset();
  return completion;
}

Strings SshChannel::ssh_words(const std::string& script) const {
  Strings words = settings_.ssh;
  words.insert(words.end(), {"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "-o",
                             "ServerAliveInterval=10", host_, "bash -c " + shell_word(script)});
  return words;
}

std::string SshChannel::remote_folder() const {
  return remote_path(settings_.folder.empty() ? "~/.cache/mlbuild/far" : settings_.folder);
}

void SshChannel::throw_if_unreached(const Completion& completion) const {
  constexpr int kSshFailed = 255;
  if (completion.status == kSshFailed) {
    throw ConnectionLost(fmt::format("cannot reach {}: {}", host_, completion.error_output(3)),
                         fmt::format("`ssh {}` must work without asking anything", host_));
  }
}

std::string SshChannel::start_server(const std::string& program) {
  const std::string script = fmt::format("{{ {}\n}} >&2 </dev/null; exec {} {} serve {}",
                                         setup_script(settings_), program, kRemoteCommand, remote_folder());
  ssh_.emplace(
      Invocation{.words = ssh_words(script), .timeout = 2, .interruptible = false, .has_stream = true});

  // A login script may print something first.
  std::string line;
  for (char letter = 0; await(ssh_->stream()) && read(ssh_->stream().get(), &letter, 1) == 1;) {
    line += letter;
    if (line == remote_greeting()) {
      return {};
    }
    if (letter == '\n' && line.starts_with("mlbuild ") && contains(line, ", protocol ")) {
      hang_up();
      return fmt::format("has {}, and this is {}", printable(trim(line)), trim(remote_greeting()));
    }
    line.resize(letter == '\n' ? 0 : line.size());
  }
  const Completion completion = hang_up();
  throw_if_unreached(completion);
  if (completion.status == kSetupFailed) {
    throw failure(fmt::format("on {}: {}", host_, completion.error_output(3)));
  }
  if (completion.status == kUnknownCommand) {
    return fmt::format("seems to have another version than this {}: {}", trim(remote_greeting()),
                       completion.error_output(3));
  }
  return fmt::format(
      "cannot run {}: {}",
      settings_.program.empty() ? "the mlbuild that it was sent" : printable(settings_.program),
      completion.error_output(3));
}

/// Hosts may share their home, so a copy appears whole or not at all. One that no build has used for 30 days
/// is removed.
void SshChannel::send_program(const std::string& place) const {
  site_.notice("sending mlbuild to " + host_);
  const std::string script = fmt::format(R"~(set -e
place={}; programs=${{place%/*}}
mkdir -p "$programs"
find "$programs" -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {{}} +
draft=$(mktemp -d "$programs/draft-XXXXXX"); trap 'rm -rf "$draft"' EXIT
tar -xof - -C "$draft"; sync -f "$draft"
mv -T "$draft" "$place" || test -d "$place")~",
                                         place);
  Strings words = ssh_words(script);
  words.insert(words.end() - 2, "-C");
  const Completion completion =
      run_program({.words = words, .input = program_archive(site_.folder + "/scratch")});
  throw_if_unreached(completion);
  if (completion.status != 0) {
    throw failure(fmt::format("cannot send mlbuild to {}: {}", host_, completion.error_output(3)),
                  "the host needs tar, and room in the executor's `folder`");
  }
}

void SshChannel::connect() {
  std::string trouble;
  if (!settings_.program.empty()) {
    trouble = start_server(remote_path(settings_.program));
  } else {
    const std::string place = remote_folder() + "/programs/" + program_digest().hex();
    const std::string sent = place + "/bin/mlbuild";
    const std::string sent_or_installed =
        fmt::format(R"~("$(test -x {0} && touch {1} && echo {0} || echo mlbuild)")~", sent, place);
    if (!start_server(sent_or_installed).empty()) {
      send_program(place);
      trouble = start_server(sent);
    }
  }
  if (!trouble.empty()) {
    throw failure(host_ + " " + trouble,
                  "install the same version of mlbuild there, and give its path as the executor's `mlbuild`");
  }
}

std::string SshChannel::ask(const RemoteRequest& request) {
  const std::lock_guard lock(mutex_);
  if (!ssh_) {
    connect();
  }
  const Descriptor& stream = ssh_->stream();
  const bool answered = send_all(stream, framed(encode(request))) && await(stream);
  const std::optional<RemoteAnswer> answer =
      decode<RemoteAnswer>(answered ? read_framed(stream.get()).value_or("") : "");
  if (!answer) {
    throw ConnectionLost(fmt::format("the connection to {} was lost: {}", host_, hang_up().error_output(3)));
  }
  return answer->value(host_);
}

}  // namespace mlbuild
