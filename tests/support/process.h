#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"
#include "os/fs/descriptor.h"

namespace mlbuild::test {

using Variables = std::map<std::string, std::string>;

/// How to start a program.
struct Launch {
  std::string folder;
  Variables env;
  bool as_ordinary_user = false;  ///< Changes nothing unless the tests run as root.
  bool without_namespaces = false;
  bool without_observation = false;
  bool on_terminal = false;  ///< All that it prints then arrives in `err`.
};

struct Outcome {
  int status = 0;  ///< The exit status, or minus the signal that ended it.
  std::string out;
  std::string err;
  long peak_megabytes = 0;  ///< Of resident memory.
};

/// A child process, which is killed if it is still there at the end of the scope.
class Process {
 public:
  /// The first word is the program's path, or a name on the launch's PATH.
  Process(const Strings& words, const Launch& launch);
  Process(Process&& other) noexcept;
  Process& operator=(Process&&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  bool running();
  void signal(int number);

  /// Keys for its terminal.
  void type(std::string_view keys);

  /// What it has printed on standard error so far.
  std::string err();

  /// Waits until `err` holds `text` that many times. Fails the test if the process ends first.
  void wait_for(std::string_view text, size_t times = 1);

  /// Fails the test if it does not end in time. Skips the test if this machine refused the launch's limits.
  Outcome wait(double seconds = 120);

 private:
  void drain_terminal();

  pid_t id_ = -1;
  std::optional<int> status_;
  long peak_megabytes_ = 0;
  Descriptor out_;
  Descriptor err_;
  Descriptor terminal_;
};

/// Fails the test, naming `what`, if the condition does not come true in time.
void wait_until(const std::string& what, const std::function<bool()>& condition, double seconds = 60);

size_t occurrences(std::string_view text, std::string_view part);

}  // namespace mlbuild::test
