#include <fcntl.h>
#include <sys/socket.h>

#include "base/path.h"
#include "executors/multinode/node_protocol.h"
#include "os/process/interrupt.h"
#include "store/run_folders.h"

namespace mlbuild {
namespace {

using Kind = NodeMessage::Kind;

class Follower : public StepNode, public JobListener {
 public:
  Follower(const Descriptor& stream, Store& store) : stream_(stream), folder_(store.scratch()) {
    checkpoint = folder_.path();
  }

  /// Takes the checkpoint. Says whether the step is to start.
  bool await_start() {
    const std::string copy = checkpoint + "/kept/checkpoint";
    make_folders(copy);
    Descriptor file;
    while (const std::optional<NodeMessage> message = next()) {
      if (message->kind == Kind::Entry) {
        file = make_entry(decode<TreeEntry>(message->bytes).value(), copy);
      } else if (message->kind == Kind::Bytes) {
        write_all(file, message->bytes, copy);
      } else if (message->kind == Kind::Start) {
        const NodeStart start = decode<NodeStart>(message->bytes).value();
        place.address = start.address;
        place.port = start.port;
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

  bool must_stop() override { return is_readable(stream_, 0); }
  void exited(bool failed) override { tell(Kind::Exited, encode(failed)); }
  void printed(std::string_view bytes) override { tell(Kind::Printed, std::string(bytes)); }
  void notice(const std::string& text) override { tell(Kind::Notice, text); }

  /// A node that is being taken away has not failed: to the leader it is lost.
  void tell(Kind kind, std::string bytes) const {
    if (interrupt_count() > 0 && place.peers == Peers::Elsewhere) {
      shutdown(stream_.get(), SHUT_RDWR);
    }
    NodeMessage{kind, std::move(bytes)}.send_to(stream_);
  }

 private:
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

  const Descriptor& stream_;
  RemovalGuard folder_;
  bool dismissed_ = false;
};

}  // namespace

bool follow_leader(Job job, const NodePlace& place, const Descriptor& stream, Worker& worker) {
  Follower follower(stream, worker.store());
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
  if (outcome.has_leftovers) {
    const std::string folder = join_path(run_folder(worker.store().layout(), job.run), kLeftovers);
    outcome.warnings.push_back(job.is_in_pod ? "what it wrote ends with its pod, as only node 0 gives outputs"
                                             : "what it wrote is kept until gc, in " + printable(folder));
  }
  outcome.history = {};
  follower.tell(Kind::Ended, encode(outcome));
  return follower.await_dismissal();
}

}  // namespace mlbuild
