#include "executors/remote/protocol.h"

#include <cstring>

#include "base/clock.h"
#include "base/units.h"
#include "os/process/interrupt.h"

namespace mlbuild {

std::string remote_greeting() {
  return "mlbuild " MLBUILD_VERSION ", protocol 6\n";
}

void retry_while_disconnected(const std::function<void()>& work, double patience_seconds) {
  for (double deadline = 0;; interruptible_sleep(1)) {
    try {
      work();
      return;
    } catch (const ConnectionLost&) {
      throw_if_interrupted();
      deadline = deadline > 0 ? deadline : steady_seconds() + patience_seconds;
      if (steady_seconds() >= deadline) {
        throw;
      }
    }
  }
}

std::string framed(std::string_view message) {
  const uint64_t size = message.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)).append(message);
}

Strings whole_frames(std::string_view bytes) {
  Strings messages;
  for (uint64_t size = 0; bytes.size() >= sizeof(size); bytes.remove_prefix(sizeof(size) + size)) {
    std::memcpy(&size, bytes.data(), sizeof(size));
    if (size > bytes.size() - sizeof(size)) {
      break;
    }
    messages.emplace_back(bytes.substr(sizeof(size), size));
  }
  return messages;
}

std::optional<std::string> read_framed(int stream) {
  constexpr uint64_t kLargest = 2048 * kMiB;
  uint64_t size = 0;
  if (!read_exactly(stream, reinterpret_cast<char*>(&size), sizeof(size)) || size > kLargest) {
    return std::nullopt;
  }
  std::string message(size, '\0');
  return read_exactly(stream, message.data(), size) ? std::optional(std::move(message)) : std::nullopt;
}

}  // namespace mlbuild
