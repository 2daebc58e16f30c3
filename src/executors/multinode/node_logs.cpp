#include "executors/multinode/node_logs.h"

#include <fmt/format.h>

#include <algorithm>

namespace mlbuild {
namespace {

constexpr size_t kLongestKept = 16 * kKiB;

std::string marked(int rank, std::string_view line) {
  return fmt::format("{}{}] {}\n", kOtherNodeMark, rank, line);
}

}  // namespace

void NodeLogs::write(std::string_view bytes) {
  if (!bytes.empty()) {
    log_.write(bytes);
    listener_.printed(bytes);
    is_mid_line_ = !bytes.ends_with('\n');
  }
}

void NodeLogs::write_held() {
  write(is_mid_line_ && !held_.empty() ? "\n" : "");
  write(std::exchange(held_, {}));
}

void NodeLogs::print(int rank, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  Printed& node = nodes_.at(rank);
  node.tail += bytes;
  node.tail.erase(0, node.tail.size() - std::min(node.tail.size(), kLongestKept));
  if (rank == 0) {
    write(bytes);
  }
  for (const char letter : rank == 0 ? "" : bytes) {
    // Of a progress bar only the last drawing is kept.
    if (node.unended.ends_with('\r')) {
      node.unended.resize(letter == '\n' ? node.unended.size() - 1 : 0);
    }
    node.unended.append(letter == '\n' ? 0 : 1, letter);
    if (letter == '\n' || node.unended.size() > kLongestKept) {
      held_ += marked(rank, std::exchange(node.unended, {}));
    }
  }
  if (!is_mid_line_ || held_.size() > kLongestKept) {
    write_held();
  }
}

void NodeLogs::end_attempt() {
  const std::lock_guard lock(mutex_);
  for (size_t rank = 0; rank < nodes_.size(); ++rank) {
    if (const Printed node = std::exchange(nodes_[rank], {}); !node.unended.empty()) {
      held_ += marked(static_cast<int>(rank), trim(node.unended));
    }
  }
  write_held();
}

bool NodeLogs::blames_a_peer(int rank) {
  const Strings signs{"closed by peer", "reset by peer", "closed by remote peer", "remote process exited",
                      "Connection was likely closed"};
  const std::string exception = exception_of(rank);
  return std::ranges::any_of(signs, [&](const std::string& sign) { return contains(exception, sign); });
}

std::string NodeLogs::exception_of(int rank) {
  const std::lock_guard lock(mutex_);
  std::string exception;
  for (std::string_view line : split(nodes_.at(rank).tail, '\n')) {
    line.remove_prefix(line.starts_with("[rank") && contains(line, "]: ") ? line.find("]: ") + 3 : 0);
    const std::string_view type = line.substr(0, line.find(':'));
    if ((type.ends_with("Error") || type.ends_with("Exception")) && !contains(type, " ") &&
        !contains(type, "torch.distributed.elastic")) {
      exception = printable(trim(line));
    }
  }
  return exception;
}

void NodeLogs::repeat_tail(int rank) {
  constexpr size_t kLines = 40;
  const std::lock_guard lock(mutex_);
  const std::vector<std::string_view> lines = split(nodes_.at(rank).tail, '\n');
  held_ +=
      lines.empty() ? "" : fmt::format("mlbuild: node {} failed first, and its last lines were:\n", rank);
  for (size_t i = lines.size() - std::min(lines.size(), kLines); i < lines.size(); ++i) {
    held_ += marked(rank, lines[i]);
  }
  nodes_[rank].unended.clear();
  write_held();
}

}  // namespace mlbuild
