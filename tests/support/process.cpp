#include "support/process.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"
#include "os/fs/files.h"
#include "support/catch.h"
#include "support/confinement.h"
#include "support/locations.h"

namespace mlbuild::test {
namespace {

constexpr int kCannotConfine = 121;
constexpr int kCannotStart = 122;

std::string path_of(const Descriptor& file) {
  return "/proc/self/fd/" + std::to_string(file.get());
}

Descriptor make_capture_file() {
  Descriptor file(memfd_create("capture", MFD_CLOEXEC));
  REQUIRE(fcntl(file.get(), F_SETFL, O_APPEND) == 0);
  return file;
}

Descriptor open_terminal() {
  Descriptor terminal = open_file("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
  const winsize size = {.ws_row = 30, .ws_col = 120};
  REQUIRE(unlockpt(terminal.get()) == 0);
  REQUIRE(ioctl(terminal.get(), TIOCSWINSZ, &size) == 0);
  return terminal;
}

bool confine(const Launch& launch) {
  if (launch.as_ordinary_user && getuid() == 0 && !become_ordinary_user(needed_folders())) {
    return false;
  }
  return (!launch.without_namespaces || deny_namespaces()) &&
         (!launch.without_observation || deny_observation());
}

[[noreturn]] void become(Strings words, const Launch& launch) {
  if (!confine(launch)) {
    _exit(kCannotConfine);
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGINT, SIG_DFL);  // A shell ignores it in the jobs that it puts in the background.
  clearenv();
  for (const auto& [name, value] : launch.env) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  std::vector<char*> arguments;
  for (std::string& word : words) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  if (chdir(launch.folder.c_str()) == 0) {
    execvp(arguments[0], arguments.data());
  }
  std::perror(arguments[0]);
  _exit(kCannotStart);
}

bool comes_true(const std::function<bool()>& condition, double seconds) {
  const double end = steady_seconds() + seconds;
  for (useconds_t rest = 500; !condition(); rest = std::min<useconds_t>(rest + 200, 20000)) {
    if (steady_seconds() > end) {
      return false;
    }
    usleep(rest);
  }
  return true;
}

}  // namespace

Process::Process(const Strings& words, const Launch& launch)
    : out_(make_capture_file()), err_(make_capture_file()) {
  Descriptor input = open_file("/dev/null", O_RDONLY);
  if (launch.on_terminal) {
    terminal_ = open_terminal();
    input = open_file(ptsname(terminal_.get()), O_RDWR | O_NOCTTY);
  }
  id_ = fork();
  if (id_ != 0) {
    REQUIRE(id_ > 0);
    return;
  }
  setsid();
  dup2(input.get(), STDIN_FILENO);
  dup2(launch.on_terminal ? input.get() : out_.get(), STDOUT_FILENO);
  dup2(launch.on_terminal ? input.get() : err_.get(), STDERR_FILENO);
  if (launch.on_terminal) {
    ioctl(STDIN_FILENO, TIOCSCTTY, 0);
  }
  try {
    become(words, launch);
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    _exit(kCannotStart);
  }
}

Process::Process(Process&& other) noexcept
    : id_(std::exchange(other.id_, -1)),
      status_(other.status_),
      peak_megabytes_(other.peak_megabytes_),
      out_(std::move(other.out_)),
      err_(std::move(other.err_)),
      terminal_(std::move(other.terminal_)) {}

Process::~Process() {
  if (id_ > 0 && !status_) {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }
}

bool Process::running() {
  int status = 0;
  rusage usage = {};
  if (!status_ && wait4(id_, &status, WNOHANG, &usage) == id_) {
    peak_megabytes_ = usage.ru_maxrss / 1024;
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  drain_terminal();
  return !status_;
}

void Process::signal(int number) {
  if (running()) {
    kill(id_, number);
  }
}

void Process::type(std::string_view keys) {
  write_all(terminal_, keys, "the terminal");
}

std::string Process::err() {
  drain_terminal();
  return read_file(path_of(err_));
}

void Process::wait_for(std::string_view text, size_t times) {
  const auto printed = [&] { return occurrences(err(), text) >= times; };
  comes_true([&] { return printed() || !running(); }, 240);
  if (!printed()) {
    FAIL("waited for \"" << text << "\", " << counted(times, "time") << ", in:\n" << err());
  }
}

Outcome Process::wait(double seconds) {
  if (!comes_true([this] { return !running(); }, seconds)) {
    FAIL("the process did not end; it printed:\n" << err());
  }
  if (status_ == kCannotConfine) {
    SKIP("this machine does not let a test change user or filter system calls");
  }
  return {*status_, read_file(path_of(out_)), err(), peak_megabytes_};
}

void Process::drain_terminal() {
  std::array<char, 4096> buffer{};
  while (terminal_) {
    const ssize_t size = read(terminal_.get(), buffer.data(), buffer.size());
    if (size <= 0) {
      break;
    }
    write_all(err_, std::string_view(buffer.data(), size), "the capture file");
  }
}

void wait_until(const std::string& what, const std::function<bool()>& condition, double seconds) {
  if (!comes_true(condition, seconds)) {
    FAIL("waited in vain for " << what);
  }
}

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + part.size())) {
    ++count;
  }
  return count;
}

}  // namespace mlbuild::test
