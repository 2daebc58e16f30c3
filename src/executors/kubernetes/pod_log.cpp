#include "executors/kubernetes/pod_log.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/units.h"
#include "executors/kubernetes/kubernetes_objects.h"
#include "executors/kubernetes/pod_protocol.h"
#include "os/net/http.h"
#include "os/net/sockets.h"

namespace mlbuild {

void PodLog::follow(const std::string& pod) {
  constexpr double kPauseSeconds = 3;
  constexpr double kSilenceSeconds = 10;
  read();
  // When the kubelet rotates a log, the stream may stay open and give nothing more.
  if (program_ && steady_seconds() > std::max(heard_at_, restart_at_) + kSilenceSeconds) {
    program_.reset();
  }
  if (!pod.empty() && pod != pod_) {
    pod_ = pod;
    offset_ = 0;
    program_.reset();
    restart_at_ = 0;
  }
  // A connection that stays open for hours is often cut. The offsets tell what has been seen.
  if (!program_ && !pod.empty() && !has_ended_ && steady_seconds() > restart_at_) {
    unended_.clear();
    const Strings arguments{"logs", "--follow", fmt::format("--container={}", kStepContainer), pod};
    program_.emplace(Invocation{.words = kubectl_.words(arguments), .has_stream = true});
    restart_at_ = steady_seconds() + kPauseSeconds;
  }
}

void PodLog::read() {
  std::array<char, 64 * kKiB> buffer;
  while (program_ && printed_.size() < 16 * kMiB && is_readable(program_->stream(), 0)) {
    const ssize_t size = ::read(program_->stream().get(), buffer.data(), buffer.size());
    if (size <= 0) {
      program_.reset();
      return;
    }
    heard_at_ = steady_seconds();
    unended_.append(buffer.data(), size);
    const size_t whole = unended_.rfind('\n') + 1;
    for (const std::string_view line : split(std::string_view(unended_).substr(0, whole), '\n')) {
      take_line(line);
    }
    unended_.erase(0, whole);
  }
}

void PodLog::take_line(std::string_view line) {
  const size_t mark = line.find(kPodLineMark);
  if (mark == std::string_view::npos) {
    return;
  }
  const std::string_view word = line.substr(0, mark);
  const std::string text = url_unescaped(line.substr(mark + kPodLineMark.size()));
  if (const std::optional<double> offset = parse_number(word); offset && *offset >= 0) {
    add(static_cast<uint64_t>(*offset), text);
  } else if (word == kPodProgressWord) {
    progress_ = decode<Progress>(text).value_or(progress_);
  } else if (word == kPodNoticeWord && !contains(notices_, text)) {
    notice_(printable(notices_.emplace_back(text)));
  }
  has_ended_ = has_ended_ || word == kPodEndWord;
}

void PodLog::add(uint64_t offset, std::string_view bytes) {
  if (offset > offset_) {
    printed_ += fmt::format("\n[Kubernetes no longer has {} of this log]\n", size_text(offset - offset_));
    offset_ = offset;
  }
  const std::string_view unseen = bytes.substr(std::min<uint64_t>(offset_ - offset, bytes.size()));
  printed_ += unseen;
  offset_ += unseen.size();
}

void PodLog::complete(const std::string& pod, std::string_view printed) {
  read();
  program_.reset();
  offset_ = std::exchange(pod_, pod) == pod ? offset_ : 0;
  add(0, printed);
}

}  // namespace mlbuild
