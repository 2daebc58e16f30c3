#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <mutex>
#include <thread>

#include "base/path.h"
#include "executors/multinode/node_protocol.h"
#include "executors/multinode/shards.h"
#include "os/process/interrupt.h"
#include "store/run_folders.h"
#include "worker/outputs/leftovers.h"

namespace mlbuild {
namespace {

using Kind = NodeMessage::Kind;

class Follower : public StepNode, public JobListener {
 public:
  Follower(const Action& action, const Descriptor& stream) : action_(action), stream_(stream) {}

  /// Takes the checkpoint. Says whether the step is to start.
  bool await_start() {
    std::string copy;
    Descriptor file;
    while (const std::optional<NodeMessage> message = next()) {
      if (message->kind == Kind::Place) {
        checkpoint = join_path(message->bytes, std::to_string(place.rank));
        copy = checkpoint + "/kept/checkpoint";
        remove_tree(checkpoint);
        make_folders(copy);
      } else if (message->kind == Kind::Entry) {
        file = make_entry(decode<TreeEntry>(message->bytes).value(), copy);
      } else if (message->kind == Kind::Bytes) {
        write_all(file, message->bytes, copy);
      } else if (message->kind == Kind::Start) {
        const NodeStart start = decode<NodeStart>(message->bytes).value();
        place.address = start.address;
        place.port = start.port;
        if (action_.checkpoint) {
          shards_.emplace(action_, checkpoint + "/kept", start.checkpoint);
        }
        return true;
      } else {
        break;
      }
    }
    return false;
  }

  bool await_dismissal() {
    while (!dismissed_ && next()) {
    }
    return dismissed_;
  }

  bool must_stop() override {
    if (!is_stopped_ && is_readable(stream_, 0)) {
      const std::optional<NodeMessage> message = next();
      is_preempted = message && decode<bool>(message->bytes).value_or(false);
      is_stopped_ = true;
    }
    return is_stopped_;
  }

  void started(const Resumption& /*resumption*/, const std::string& /*output_folder*/) override {
    shard_sender_ = std::jthread([this](const std::stop_token& stop) {
      for (; action_.checkpoint && !stop.stop_requested(); usleep(100'000)) {
        send_shards(false);
      }
    });
  }

  void exited(bool failed) override {
    shard_sender_ = {};
    tell(Kind::Exited, encode(failed));
    send_shards(true);
  }

  void printed(std::string_view bytes) override { tell(Kind::Printed, std::string(bytes)); }
  void notice(const std::string& text) override { tell(Kind::Notice, text); }

  /// A node that is being taken away has not failed: to the leader it is lost.
  void tell(Kind kind, std::string bytes) {
    const std::lock_guard lock(mutex_);
    if (interrupt_count() > 0 && place.peers == Peers::Elsewhere && !std::exchange(is_leaving_, true)) {
      NodeMessage{Kind::Leaving}.send_to(stream_);
    }
    if (!is_leaving_ || (kind != Kind::Exited && kind != Kind::Ended)) {
      NodeMessage{kind, std::move(bytes)}.send_to(stream_);
    } else if (kind == Kind::Ended) {
      shutdown(stream_.get(), SHUT_WR);
    }
  }

 private:
  /// While the step runs, a file may vanish as it is read.
  void send_shards(bool has_exited) {
    try {
      const InterruptDeferral deferral;
      if (shards_) {
        shards_->send_changes(std::bind_front(&Follower::tell, this), has_exited);
      }
    } catch (const Error& error) {
      if (has_exited) {
        notice(std::string("its part of the checkpoint was not sent: ") + error.what());
      }
    }
  }

  std::optional<NodeMessage> next() {
    while (!is_readable(stream_, 0.1)) {
      if (interrupt_count() > 0) {
        return std::nullopt;
      }
    }
    std::optional<NodeMessage> message = NodeMessage::read_from(stream_);
    dismissed_ = dismissed_ || (message && message->kind == Kind::Dismiss);
    return message;
  }

  static Descriptor make_entry(const TreeEntry& entry, const std::string& folder) {
    const std::string path = join_path(folder, entry.path);
    if (entry.content.is_file()) {
      return open_file(path, O_WRONLY | O_CREAT,
                       entry.content.kind == Content::Kind::Executable ? 0777 : 0666);
    }
    entry.content.is_folder() ? make_folders(path) : make_link(entry.link, path);
    return {};
  }

  const Action& action_;
  const Descriptor& stream_;
  bool dismissed_ = false;
  bool is_stopped_ = false;
  bool is_leaving_ = false;
  std::mutex mutex_;
  std::optional<ShardSender> shards_;
  std::jthread shard_sender_;
};

}  // namespace

bool follow_leader(Job job, const NodePlace& place, const Descriptor& stream, Worker& worker) {
  Follower follower(job.action, stream);
  const RemovalGuard log(worker.store().scratch());
  follower.place = place;
  job.node = &follower;
  job.run += "-node" + std::to_string(place.rank);
  job.log_path = log.path();
  Outcome outcome;
  try {
    if (follower.await_start()) {
      outcome = worker.run(job, follower);
    }
  } catch (const Error& error) {
    outcome.fail(error);
  }
  const std::string folder = join_path(run_folder(worker.store().layout(), job.run), kLeftovers);
  const auto is_shard = [&](const std::string& path) {
    return job.action.script_checkpoint &&
           is_within(join_path(job.action.package, path), job.action.script_checkpoint.path);
  };
  if (outcome.has_leftovers && !std::ranges::all_of(written_files(folder, StagedFiles()), is_shard)) {
    outcome.warnings.push_back(job.is_in_pod ? "what it wrote ends with its pod, as only node 0 gives outputs"
                                             : "what it wrote is kept until gc, in " + printable(folder));
  }
  outcome.history = {};
  follower.tell(Kind::Ended, encode(outcome));
  return follower.await_dismissal();
}

}  // namespace mlbuild
