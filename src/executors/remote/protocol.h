#pragma once

#include <functional>
#include <optional>
#include <string>

#include "environment/trainer.h"
#include "execution/outcome.h"
#include "os/fs/descriptor.h"

// What the two sides of an executor say to each other. Both are the same version of this program.
namespace mlbuild {

/// The hidden command that an executor runs on its machines.
constexpr std::string_view kRemoteCommand = "remote-worker";

/// The exit status of an mlbuild that does not know that command, or what follows it.
constexpr int kUnknownCommand = 2;

/// A line that names this version. An SSH host sends it first, and a pod's configuration starts with it.
std::string remote_greeting();

struct RemoteRequest {
  enum class Verb : uint8_t {
    Capacity,   ///< Gives RemoteCapacity.
    CheckHost,  ///< Takes ObservedInputs, and gives how the host differs from them.
    Missing,    ///< Takes digests, and gives those that its store lacks.
    Put,        ///< Takes Pieces, and gives the digests of the blobs whose bytes were wrong.
    Get,        ///< Takes Pieces without bytes, and gives some of them with.
    Submit,     ///< Takes a Submission.
    Start,      ///< Takes secrets, as NAME=VALUE, and runs the job in the background.
    Poll,       ///< Takes the size of the log that was read, and gives a JobState.
    Cancel,
    Forget,
  };

  Verb verb = Verb::Capacity;
  std::string job;
  std::string bytes;

  static auto fields(auto& self) { return std::tie(self.verb, self.job, self.bytes); }
};

struct RemoteAnswer {
  std::string bytes;
  std::string error;

  /// Throws the error, as that of the machine `place`.
  const std::string& value(const std::string& place) const {
    if (!error.empty()) {
      throw failure("on " + place + ": " + error);
    }
    return bytes;
  }

  static auto fields(auto& self) { return std::tie(self.bytes, self.error); }
};

struct RemoteCapacity {
  int cpus = 1;       ///< What "all" means.
  int most_cpus = 0;  ///< That a step can ask for; 0 for any number.
  int gpus = 0;
  std::optional<Trainer> trainer;

  static auto fields(auto& self) { return std::tie(self.cpus, self.most_cpus, self.gpus, self.trainer); }
};

/// A part of a blob.
struct Piece {
  Digest digest;
  uint64_t offset = 0;
  bool is_last = false;
  std::string bytes;

  static auto fields(auto& self) { return std::tie(self.digest, self.offset, self.is_last, self.bytes); }
};

struct Submission {
  Job job;
  uint64_t largest_store = 0;

  static auto fields(auto& self) { return std::tie(self.job, self.largest_store); }
};

/// What a job leaves when it has ended. The files that it names are in the remote store.
struct JobEnd {
  Outcome outcome;
  Strings notices;
  Content leftovers;  ///< What it wrote besides its outputs, if that is kept.

  static auto fields(auto& self) { return std::tie(self.outcome, self.notices, self.leftovers); }
};

struct JobState {
  bool is_submitted = false;
  bool is_afresh = false;
  bool is_alive = false;  ///< Whether a process holds its lock.
  std::string log;        ///< The part that is new.
  Progress progress;
  std::optional<JobEnd> end;    ///< Once it has ended and all its log is read.
  std::string launcher_output;  ///< What the program that ran it printed.

  static auto fields(auto& self) {
    return std::tie(self.is_submitted, self.is_afresh, self.is_alive, self.log, self.progress, self.end,
                    self.launcher_output);
  }
};

/// A message as it goes down a stream.
std::string framed(std::string_view message);
/// The messages of a file that may still be growing.
Strings whole_frames(std::string_view bytes);
/// Nothing at the stream's end.
std::optional<std::string> read_framed(int stream);

/// A way to a remote side. Thread-safe.
class RpcChannel {
 public:
  virtual ~RpcChannel() = default;
  /// Throws the remote side's error, or ConnectionLost.
  virtual std::string ask(const RemoteRequest& request) = 0;
};

class ConnectionLost : public Error {
 public:
  explicit ConnectionLost(const std::string& message, std::string hint = {})
      : Error(Kind::Failure, message, std::move(hint)) {}
};

/// How long a connection may stay down before the build gives up on a job.
constexpr double kReconnectSeconds = 120;

/// Begins `work` again whenever the connection drops, so it must be safe to repeat.
void retry_while_disconnected(const std::function<void()>& work, double patience_seconds = kReconnectSeconds);

}  // namespace mlbuild
