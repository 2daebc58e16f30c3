#pragma once

#include <sys/types.h>

#include <string>

#include "base/text.h"
#include "os/fs/descriptor.h"

// Running the user's own tools, such as conda, ssh and sbatch. Steps are not run this way.
namespace mlbuild {

struct Invocation {
  Strings words;      ///< The first is looked up on PATH.
  Strings variables;  ///< NAME=VALUE, over this process's own.
  std::string input;
  double timeout = 0;  ///< Seconds; 0 for none.
  bool interruptible = true;
  bool has_stream = false;  ///< It uses `Program::stream`, in place of `input` and a captured output.
};

/// The end of what a program printed, laid out for an error message.
std::string last_lines(std::string_view printed, size_t lines = 15);

struct Completion {
  int status = 0;  ///< As a shell gives it.
  std::string out;
  std::string err;

  /// The last lines that it printed, or else its status.
  std::string error_output(size_t lines = 15) const;
};

/// A child in a session of its own, which is ended with its process group unless it was waited for.
class Program {
 public:
  explicit Program(Invocation invocation);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  /// A socket to its standard input and output, if it has one.
  Descriptor& stream() { return stream_; }

  /// Throws at an interrupt or the timeout.
  Completion wait();

 private:
  Invocation invocation_;
  Descriptor stream_;
  Descriptor out_;
  Descriptor err_;
  pid_t process_ = 0;
};

Completion run_program(Invocation invocation);

/// Gives its standard output. If it fails, throws an error that starts with `doing`.
std::string output_of(Invocation invocation, const std::string& doing);

Descriptor memory_file(std::string_view bytes = {});

}  // namespace mlbuild
