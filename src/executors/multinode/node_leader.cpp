#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "base/clock.h"
#include "base/path.h"
#include "cache/workspace_inputs.h"
#include "executors/multinode/node_protocol.h"
#include "executors/multinode/shards.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

using Kind = NodeMessage::Kind;

/// The node that caused a failure may take longer to end than one that it brought down.
constexpr double kGraceSeconds = 3;
/// A follower that has been told to stop has ended its step long before this.
constexpr double kSilenceSeconds = 120;

void merge(std::shared_ptr<const ObservedInputs>& into, const std::shared_ptr<const ObservedInputs>& more) {
  if (into && more) {
    ObservedInputs all;
    std::ranges::set_union(*into, *more, std::back_inserter(all));
    into = std::make_shared<const ObservedInputs>(std::move(all));
  }
}

class Leader : public StepNode, public JobListener {
 public:
  Leader(const Action& action, const std::vector<Descriptor>& followers, NodeLogs& logs,
         JobListener& listener, Store& store)
      : action_(action),
        followers_(followers),
        logs_(logs),
        listener_(listener),
        store_(store),
        outcomes_(followers.size() + 1) {}

  Leader(const Leader&) = delete;
  Leader& operator=(const Leader&) = delete;
  ~Leader() override { stop_all(); }

  void begin(const std::string& kept) override {
    if (!kept.empty()) {
      send_to_all({Kind::Place, shards_.emplace(action_, kept).copies()});
      send_checkpoint(kept + "/checkpoint");
    }
    send_to_all({Kind::Start,
                 encode(NodeStart{place.address, place.port, shards_ ? shards_->first() : ShardStamps()})});
    for (int rank = 1; rank < action_.nodes; ++rank) {
      readers_.emplace_back([this, rank] { read_follower(rank); });
    }
  }

  bool must_stop() override { return steady_seconds() >= stop_at_ || interrupt_count() > 0; }

  /// Waits for the others, whose last shards belong in the checkpoint.
  void exited(bool failed) override {
    note_exit(0, failed);
    readers_.clear();
    if (shards_ && lost_ == 0) {
      remove_tree(shards_->copies());
    }
  }

  std::optional<Error> gather(Outcome& outcome) override {
    for (int rank = 1; rank < action_.nodes; ++rank) {
      add_what_it_used(rank, outcome);
    }
    if (interrupt_count() > 0 && (lost_ != 0 || !failures_.empty())) {
      return Error(Error::Kind::Interrupted, "interrupted");
    }
    if (lost_ != 0) {
      return failure(fmt::format("node {} is gone", lost_.load()),
                     "its machine failed, or took the job away");
    }
    const auto own_fault =
        std::ranges::find_if(failures_, [&](int rank) { return !logs_.blames_a_peer(rank); });
    culprit_ = own_fault != failures_.end() ? *own_fault : failures_.empty() ? -1 : failures_[0];
    if (culprit_ <= 0) {
      return std::nullopt;
    }
    outcome.hints = outcomes_[culprit_].value().hints;
    return failure(outcomes_[culprit_].value().error);
  }

  void name_culprit(Outcome& outcome) {
    if (culprit_ >= 0 && outcome.status == RunStatus::Failed) {
      const std::string exception = logs_.exception_of(culprit_);
      outcome.error =
          fmt::format("node {}: {}{}{}", culprit_, outcome.error, exception.empty() ? "" : ": ", exception);
      logs_.repeat_tail(culprit_);
    }
  }

  int lost() const { return lost_; }

  void stop_all() {
    stop_at_ = 0;
    readers_.clear();
  }

  void started(const Resumption& resumption, const std::string& output_folder) override {
    has_started_ = true;
    listener_.started(resumption, output_folder);
  }
  void printed(std::string_view bytes) override { logs_.print(0, bytes); }
  void progressed(const Progress& progress) override { listener_.progressed(progress); }
  void notice(const std::string& text) override {
    const std::lock_guard lock(mutex_);
    listener_.notice(text);
  }

 private:
  void send_to_all(const NodeMessage& message) const {
    for (const Descriptor& follower : followers_) {
      message.send_to(follower);
    }
  }

  void send_checkpoint(const std::string& folder) const {
    const Scan scan = scan_output(folder, store_.digests());
    for (const TreeEntry& entry : *scan.tree) {
      send_to_all({Kind::Entry, encode(entry)});
      if (const std::string path = join_path(folder, entry.path); entry.content.is_file()) {
        read_chunks(open_file(path, O_RDONLY), path,
                    [&](std::string_view bytes) { send_to_all({Kind::Bytes, std::string(bytes)}); });
      }
    }
  }

  void note_exit(int rank, bool failed) {
    const std::lock_guard lock(mutex_);
    // One that was told to stop is not to blame.
    if (failed && steady_seconds() < stop_at_ && std::ranges::count(failures_, rank) == 0) {
      failures_.push_back(rank);
      stop_at_ = std::min(stop_at_.load(), steady_seconds() + kGraceSeconds);
    }
  }

  void take(int rank, const NodeMessage& message) {
    if (message.kind == Kind::Printed) {
      logs_.print(rank, message.bytes);
    } else if (message.kind == Kind::Notice) {
      notice(fmt::format("node {}: {}", rank, message.bytes));
    } else if (message.kind == Kind::Exited) {
      note_exit(rank, decode<bool>(message.bytes).value_or(true));
    } else if (message.kind == Kind::Leaving) {
      is_preempted = true;
      stop_at_ = 0;
    } else if (message.kind >= Kind::ShardsChanged) {
      // A script's own checkpoint has no place until this node's step has a folder.
      while (!has_started_ && !must_stop()) {
        usleep(10'000);
      }
      const InterruptDeferral deferral;
      if (shards_) {
        shards_->take(rank, message);
      }
    } else if (std::optional<Outcome> outcome = decode<Outcome>(message.bytes)) {
      note_exit(rank, !outcome->succeeded());
      outcomes_[rank] = std::move(outcome);
    }
  }

  void read_follower(int rank) {
    const Descriptor& stream = followers_[rank - 1];
    double told_at = 0;
    try {
      while (!outcomes_[rank] && (told_at == 0 || (is_preempted && interrupt_count() < 2) ||
                                  steady_seconds() < told_at + kSilenceSeconds)) {
        if (told_at == 0 && must_stop()) {
          told_at = steady_seconds();
          NodeMessage{Kind::Stop, encode(is_preempted.load())}.send_to(stream);
        }
        if (is_readable(stream, 0.1)) {
          const std::optional<NodeMessage> message = NodeMessage::read_from(stream);
          if (!message) {
            break;
          }
          take(rank, *message);
          told_at = told_at > 0 ? steady_seconds() : 0;
        }
      }
    } catch (const Error& error) {
      notice(error.what());
    }
    if (!outcomes_[rank]) {
      shutdown(stream.get(), SHUT_RDWR);
      lost_ = rank;
      stop_at_ = 0;
    }
  }

  void add_what_it_used(int rank, Outcome& outcome) const {
    const std::optional<Outcome>& other = outcomes_[rank];
    if (!other) {
      merge(outcome.workspace_inputs,
            action_.readable
                ? std::make_shared<const ObservedInputs>(workspace_inputs_of({}, false, *action_.readable))
                : nullptr);
      return;
    }
    merge(outcome.host_inputs, other->host_inputs);
    merge(outcome.workspace_inputs, other->workspace_inputs);
    std::ranges::copy(other->sought, std::back_inserter(outcome.sought));
    outcome.observed = outcome.observed && other->observed;
    if (outcome.changed_host_file.empty()) {
      outcome.changed_host_file = other->changed_host_file;
    }
    for (const std::string& warning : other->warnings) {
      if (!contains(outcome.warnings, warning)) {
        outcome.warnings.push_back(fmt::format("node {}: {}", rank, warning));
      }
    }
  }

  const Action& action_;
  const std::vector<Descriptor>& followers_;
  NodeLogs& logs_;
  JobListener& listener_;
  Store& store_;
  std::vector<std::optional<Outcome>> outcomes_;  ///< By rank. Each is its reader's until that has ended.
  std::mutex mutex_;
  std::vector<int> failures_;  ///< Ranks, in the order in which they failed.
  std::atomic<double> stop_at_ = std::numeric_limits<double>::infinity();
  std::atomic<int> lost_ = 0;
  int culprit_ = -1;
  std::atomic<bool> has_started_ = false;
  std::optional<ShardReceiver> shards_;
  std::vector<std::jthread> readers_;
};

}  // namespace

LedAttempt lead_nodes(Job job, const NodePlace& place, const std::vector<Descriptor>& followers,
                      NodeLogs& logs, JobListener& listener, Worker& worker) {
  const RemovalGuard own_log(worker.store().scratch());
  Leader leader(job.action, followers, logs, listener, worker.store());
  leader.place = place;
  job.node = &leader;
  job.log_path = own_log.path();
  Outcome outcome = worker.run(job, leader);
  leader.stop_all();
  leader.name_culprit(outcome);
  logs.end_attempt();
  return {std::move(outcome), leader.lost()};
}

}  // namespace mlbuild
