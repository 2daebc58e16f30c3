#pragma once

#include <optional>

#include "executors/kubernetes/kubectl.h"
#include "executors/remote/protocol.h"
#include "os/process/program.h"

namespace mlbuild {

/// Follows the log of one pod after another, and takes it apart.
class PodLog {
 public:
  PodLog(const Kubectl& kubectl, std::function<void(const std::string&)> notice)
      : kubectl_(kubectl), notice_(std::move(notice)) {}

  /// Reads what is new. `pod` is the one that runs now; empty if there is none.
  void follow(const std::string& pod);

  /// Adds what has not been read of all that the step printed in that pod.
  void complete(const std::string& pod, std::string_view printed);

  std::string take_printed() { return std::exchange(printed_, {}); }
  const Progress& progress() const { return progress_; }
  bool has_ended() const { return has_ended_; }

 private:
  void read();
  void take_line(std::string_view line);
  void add(uint64_t offset, std::string_view bytes);

  const Kubectl& kubectl_;
  std::function<void(const std::string&)> notice_;
  std::string pod_;
  std::optional<Program> program_;
  double restart_at_ = 0;
  double heard_at_ = 0;
  std::string unended_;
  uint64_t offset_ = 0;
  std::string printed_;
  Strings notices_;
  Progress progress_;
  bool has_ended_ = false;
};

}  // namespace mlbuild
